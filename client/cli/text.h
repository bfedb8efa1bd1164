// Splits the text that users type, and formats values for them to read.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/status.h"
#include "kernels/base/text.h"
#include "sparseops/tensor.h"

namespace sparseops::cli {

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
std::string FormatFloat(float value);
std::string FormatFloat(double value);

using TextRows = std::vector<std::vector<std::string>>;

// Lays out a table, with the cells escaped by Printable. `alignment` has an 'l' or an 'r' for each
// column, and `widths` may give the columns' minimum widths.
std::string FormatColumns(std::string_view alignment, TextRows rows,
                          std::vector<size_t> widths = {});

}  // namespace sparseops::cli
