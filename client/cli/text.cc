#include "client/cli/text.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cwchar>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "kernels/base/numbers.h"

namespace sparseops::cli {
namespace {

// Returns how many columns of a terminal the text takes.
size_t WidthOf(std::string_view text) {
  size_t width = 0;
  // wcwidth gives -1 for a character that the locale does not know.
  while (!text.empty())
    width += std::abs(wcwidth(static_cast<wchar_t>(TakeCharacter(text).value_or('?'))));
  return width;
}

}  // namespace

std::vector<std::string> Split(std::string_view text, std::string_view separators) {
  return absl::StrSplit(std::string(text), absl::ByAnyChar(std::string(separators)),
                        absl::SkipEmpty());
}

std::string Join(const std::vector<std::string>& pieces, std::string_view separator) {
  return absl::StrJoin(pieces, std::string(separator));
}

absl::StatusOr<Assignments> ParseAssignments(const std::vector<std::string>& words) {
  Assignments assignments;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    if (equals == word.npos) return Invalid(Quoted(word), " is not NAME=VALUE");
    const auto [entry, is_new] =
        assignments.emplace(word.substr(0, equals), word.substr(equals + 1));
    if (!is_new) return Invalid(Quoted(entry->first), " is given twice");
  }
  return assignments;
}

Attribute ParseAttribute(std::string_view text) {
  if (text == "true" || text == "false") return text == "true";
  if (const auto integer = ToNumber<int64_t>(text)) return *integer;
  if (const auto number = ToNumber<double>(text)) return *number;
  return std::string(text);
}

std::string FormatCount(int64_t count) {
  std::string text = Cat(count);
  for (int64_t at = std::ssize(text) - 3; at > (count < 0); at -= 3) text.insert(at, 1, ',');
  return text;
}

std::string FormatCount(int64_t count, std::string_view noun) {
  return Cat(FormatCount(count), " ", noun, count == 1 ? "" : "s");
}

std::string FormatRate(double rate) {
  return rate < 100 ? absl::StrFormat("%.3g", rate) : FormatCount(std::llround(rate));
}

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1024) return Cat(bytes, " B");
  const int unit = (static_cast<int>(std::bit_width(static_cast<uint64_t>(bytes))) - 1) / 10;
  return absl::StrFormat("%.1f %ciB", std::ldexp(bytes, -10 * unit), " KMGTPE"[unit]);
}

std::string FormatDuration(std::chrono::duration<double> duration) {
  const double seconds = duration.count();
  if (seconds < 0.9995e-3) return Cat(FormatRate(seconds * 1e6), " µs");
  if (seconds < 0.9995) return Cat(FormatRate(seconds * 1e3), " ms");
  return Cat(FormatRate(seconds), " s");
}

std::string FormatAttribute(const Attribute& attribute) {
  if (const auto* flag = std::get_if<bool>(&attribute)) return *flag ? "true" : "false";
  if (const auto* integer = std::get_if<int64_t>(&attribute)) return Cat(*integer);
  if (const auto* number = std::get_if<double>(&attribute)) return FormatFloat(*number);
  return std::get<std::string>(attribute);
}

std::string FormatColumns(std::string_view alignment, TextRows rows, std::vector<size_t> widths) {
  widths.resize(alignment.size());
  for (std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = Printable(row[i]);
      widths[i] = std::max(widths[i], WidthOf(row[i]));
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - WidthOf(row[i]), ' ');
      line += Cat(alignment[i] == 'r' ? padding + row[i] : row[i] + padding, "  ");
    }
    text += Cat(line.substr(0, line.find_last_not_of(' ') + 1), "\n");
  }
  return text;
}

}  // namespace sparseops::cli
