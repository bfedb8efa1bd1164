// Writing JSON. A general library would widen float32 to long decimals and turn NaN into null.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sparseops/attribute.h"

namespace sparseops::cli {

// A value, held as its text.
class Json {
 public:
  using Members = std::vector<std::pair<std::string, Json>>;

  static Json Object(const Members& members);
  static Json Array(const std::vector<Json>& items);
  static Json Of(const Attribute& attribute);
  // From text that is JSON already.
  static Json Verbatim(std::string text);

  // An array of what `convert` makes of each item.
  template <typename Items, typename Convert>
  static Json Array(const Items& items, Convert convert) {
    std::vector<Json> converted;
    converted.reserve(std::size(items));
    for (const auto& item : items) converted.emplace_back(convert(item));
    return Array(converted);
  }

  Json() = default;  // null
  // NOLINTBEGIN(google-explicit-constructor): members are written as {"name", value}.
  Json(const std::string& text);
  Json(const char* text) : Json(std::string(text)) {}
  Json(bool flag) : text_(flag ? "true" : "false") {}
  Json(std::integral auto integer) : text_(std::to_string(integer)) {}
  // NaN, Infinity and -Infinity become strings.
  Json(float number);
  Json(double number);
  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  // NOLINTEND(google-explicit-constructor)

  const std::string& text() const { return text_; }

 private:
  std::string text_ = "null";
};

}  // namespace sparseops::cli
