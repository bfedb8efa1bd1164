// Writes JSON. A general library would print a float32 with a double's digits, and NaN as null.
#pragma once

#include <cmath>
#include <concepts>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "client/cli/text.h"

namespace sparseops::cli {

// An immutable JSON value, which is stored as its text.
class Json {
 public:
  using Members = std::vector<std::pair<std::string, Json>>;

  static Json Object(const Members& members);
  // Wraps text that is already JSON.
  static Json Verbatim(std::string text);

  // Makes an array of the items, or of what `convert` returns for each.
  template <typename Items, typename Convert = std::identity>
  static Json Array(const Items& items, Convert convert = {}) {
    const auto text_of = [&](const auto& item) { return Json(convert(item)).text_; };
    return Verbatim("[" + Join(Collect(items, text_of)) + "]");
  }

  Json() = default;  // null
  // NOLINTBEGIN(google-explicit-constructor): members are written as {"name", value}.
  Json(const std::string& text);
  Json(const char* text) : Json(std::string(text)) {}
  Json(bool flag) : text_(flag ? "true" : "false") {}
  Json(std::integral auto integer) : text_(std::to_string(integer)) {}
  // NaN, Infinity and -Infinity become strings.
  Json(std::floating_point auto number) : text_(FormatFloat(number)) {
    if (!std::isfinite(number)) text_ = '"' + text_ + '"';
  }
  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  template <typename... Types>
  Json(const std::variant<Types...>& value)
      : Json(std::visit([](const auto& held) { return Json(held); }, value)) {}
  // NOLINTEND(google-explicit-constructor)

  const std::string& text() const { return text_; }

 private:
  std::string text_ = "null";
};

}  // namespace sparseops::cli
