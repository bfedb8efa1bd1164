// A parsed command line, and reading numbers from it exactly.
#pragma once

#include <charconv>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/core/attribute.h"
#include "kernels/core/status.h"

namespace sparseops::cli {

// All of the text as a decimal number that T can hold.
template <typename T>
std::optional<T> ToNumber(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// The same within bounds. The error starts with `name`.
template <typename T>
absl::StatusOr<T> ParseNumber(std::string_view name, std::string_view text,
                              T low = std::numeric_limits<T>::lowest(),
                              T high = std::numeric_limits<T>::max()) {
  const std::optional<T> value = ToNumber<T>(text);
  if (value && *value >= low && *value <= high) return *value;
  const bool bounded =
      low != std::numeric_limits<T>::lowest() || high != std::numeric_limits<T>::max();
  return Invalid(name, " = ", Quoted(text), " is not ",
                 std::is_integral_v<T> ? "an integer" : "a number",
                 bounded ? Cat(" in [", low, ", ", high, "]") : "");
}

// The position of the text among the choices.
absl::StatusOr<size_t> ParseChoice(std::string_view name, std::string_view text,
                                   std::span<const std::string_view> choices);

// A bool, an integer or a float if the text is one, and else the text.
Attribute ParseAttribute(std::string_view text);

// Without the empty pieces.
std::vector<std::string> Split(std::string_view text, std::string_view separators);

// The text before and after the first separator; without one, all of it and nothing.
std::pair<std::string, std::optional<std::string>> Cut(std::string_view text, char separator);

// Values by the names of their parameters.
class Arguments {
 public:
  void Set(const std::string& name, std::vector<std::string> values) {
    values_[name] = std::move(values);
  }

  bool Has(const std::string& name) const { return values_.contains(name); }
  std::vector<std::string> All(const std::string& name) const;
  std::string Text(const std::string& name, const std::string& fallback = "") const;

  // Leaves `value` as it is when the parameter is absent.
  template <typename T, typename... Bounds>
  absl::Status Read(const std::string& name, T& value, Bounds... bounds) const {
    if (!Has(name)) return absl::OkStatus();
    ASSIGN_OR_RETURN(value, ParseNumber<T>(name, Text(name), bounds...));
    return absl::OkStatus();
  }
  template <typename T, typename... Bounds>
  absl::Status Read(const std::string& name, std::optional<T>& value, Bounds... bounds) const {
    return Has(name) ? Read(name, value.emplace(), bounds...) : absl::OkStatus();
  }

  // Refuses any of `names` that was given; `why` follows its name in the error.
  absl::Status Forbid(const std::vector<std::string>& names, std::string_view why) const;

 private:
  std::map<std::string, std::vector<std::string>> values_;
};

}  // namespace sparseops::cli
