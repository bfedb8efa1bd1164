#include "kernels/base/numbers.h"

#include <cmath>

#include "absl/strings/ascii.h"

namespace sparseops {
namespace {

std::optional<long double> BytesInUnit(std::string_view text) {
  std::string unit = absl::AsciiStrToLower(std::string(text));
  if (unit.ends_with('b')) unit.pop_back();
  if (unit.empty()) return 1;
  const size_t prefix = std::string_view("kmgtpe").find(unit[0]);
  const std::string rest = unit.substr(1);
  if (prefix == text.npos || !(rest.empty() || rest == "i")) return std::nullopt;
  return std::pow(rest.empty() ? 1000.0L : 1024.0L, prefix + 1);
}

}  // namespace

std::string_view Trim(std::string_view text) {
  while (!text.empty() && absl::ascii_isspace(text.front())) text.remove_prefix(1);
  while (!text.empty() && absl::ascii_isspace(text.back())) text.remove_suffix(1);
  return text;
}

std::optional<int64_t> ToKey(std::string_view text) {
  if (const auto key = ToNumber<int64_t>(text)) return key;
  if (const auto key = ToNumber<uint64_t>(text)) return static_cast<int64_t>(*key);
  return std::nullopt;
}

absl::StatusOr<int64_t> ParseSize(std::string_view name, std::string_view text, int64_t low,
                                  int64_t high) {
  const size_t unit_start = text.find_last_of("0123456789") + 1;
  // A long double holds every int64 exactly.
  const auto count = ToNumber<long double>(text.substr(0, unit_start));
  const auto unit = BytesInUnit(Trim(text.substr(unit_start)));
  if (!count || !unit || (*unit == 1 && *count != std::floor(*count))) {
    return Invalid(name, " = ", Quoted(text), " is not a size such as 4096, 512MiB or 1.5GB");
  }
  const long double bytes = std::round(*count * *unit);
  if (bytes >= low && bytes <= high) return static_cast<int64_t>(bytes);
  return Invalid(name, " = ", Quoted(text), " is not in [", low, ", ", high, "] bytes");
}

}  // namespace sparseops
