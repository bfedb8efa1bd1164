// Text for people to read.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/text.h"
#include "sparseops/attribute.h"

namespace sparseops::cli {

std::string Join(const std::vector<std::string>& pieces, std::string_view separator = ", ");

std::string FormatCount(int64_t count);                              // 1,234,567
std::string FormatCount(int64_t count, std::string_view noun);       // 1 table; 2 tables
std::string FormatRate(double rate);                                 // 0.25; 12.5; 1,235
std::string FormatBytes(int64_t bytes);                              // 1.5 MiB
std::string FormatDuration(std::chrono::duration<double> duration);  // 1.23 ms
std::string FormatAttribute(const Attribute& attribute);

// The shortest text that reads back as the same number, with a point or an exponent; or NaN,
// Infinity or -Infinity.
std::string FormatFloat(float value);
std::string FormatFloat(double value);

using Rows = std::vector<std::vector<std::string>>;

// Lines up printable cells. `alignment` has an 'l' or an 'r' for each column, and `widths` may
// give the least widths.
std::string FormatColumns(std::string_view alignment, Rows rows, std::vector<size_t> widths = {});

}  // namespace sparseops::cli
