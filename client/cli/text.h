// Splits the text that users type, and formats values for them to read.
#pragma once

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <functional>
#include <iterator>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/status.h"
#include "kernels/base/text.h"
#include "sparseops/tensor.h"

namespace sparseops::cli {

// Returns what `convert`, which is a function or a member, gives for each of the items.
auto Collect(const auto& items, auto convert) {
  std::vector<std::decay_t<decltype(std::invoke(convert, *std::begin(items)))>> results;
  std::ranges::transform(items, std::back_inserter(results), convert);
  return results;
}

// Splits the text at each of the separators, and leaves out empty pieces.
std::vector<std::string> Split(std::string_view text, std::string_view separators);
std::string Join(const std::vector<std::string>& pieces, std::string_view separator = ", ");

// Parses words of the form NAME=VALUE, and refuses a name that is given twice.
using Assignments = std::map<std::string, std::string>;
absl::StatusOr<Assignments> ParseAssignments(const std::vector<std::string>& words);

// Returns a bool, an integer or a float if the text spells one, and otherwise the text itself.
Attribute ParseAttribute(std::string_view text);

std::string FormatCount(int64_t count);                              // 1,234,567
std::string FormatCount(int64_t count, std::string_view noun);       // 1 table; 2 tables
std::string FormatRate(double rate);                                 // 0.25; 12.5; 1,235
std::string FormatBytes(int64_t bytes);                              // 1.5 MiB
std::string FormatDuration(std::chrono::duration<double> duration);  // 1.23 ms
std::string FormatAttribute(const Attribute& attribute);

// Returns the shortest text that reads back as the same number. It always has a point or an
// exponent, unless it is NaN, Infinity or -Infinity.
std::string FormatFloat(std::floating_point auto value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-Infinity" : "Infinity";
  char buffer[32];
  const std::string text(buffer, std::to_chars(buffer, std::end(buffer), value).ptr);
  return text.find_first_of(".e") == text.npos ? text + ".0" : text;
}

using TextRows = std::vector<std::vector<std::string>>;

// Lays out a table, with the cells escaped by Printable. `alignment` has an 'l' or an 'r' for each
// column, and `widths` may give the columns' minimum widths.
std::string FormatColumns(std::string_view alignment, TextRows rows,
                          std::vector<size_t> widths = {});

}  // namespace sparseops::cli
