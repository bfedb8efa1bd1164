// Parses the numbers that people type in flags, environment variables, settings and lists of keys.
#pragma once

#include <charconv>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "kernels/base/status.h"

namespace sparseops {

// Returns the text without leading and trailing white space.
std::string_view Trim(std::string_view text);

// Parses the whole text as a T, or returns nothing. Numbers are always decimal, even with a leading
// zero.
template <typename T>
std::optional<T> ToNumber(std::string_view text) {
  text = Trim(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// Parses an int64, or a uint64, which becomes the int64 with the same bits.
std::optional<int64_t> ToKey(std::string_view text);

// Like ToNumber, but also checks the bounds, and returns an error that starts with `name`.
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

// Parses a number of bytes, such as "4096", "1.5GiB" or "2 GB". Units are powers of 1000, or of
// 1024 if they contain an "i". Their case does not matter, and the "B" may be left out.
absl::StatusOr<int64_t> ParseSize(std::string_view name, std::string_view text, int64_t low,
                                  int64_t high);

}  // namespace sparseops
