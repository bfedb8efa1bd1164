#include "kernels/base/environment.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"

namespace sparseops {
namespace {

// Returns whether at most `edits` edits turn `a` into `b`. An edit deletes, inserts or replaces a
// character, or swaps two neighbours.
bool IsWithinEdits(int edits, std::string_view a, std::string_view b) {
  const size_t same = std::ranges::mismatch(a, b).in1 - a.begin();
  a.remove_prefix(same);
  b.remove_prefix(same);
  if (a.empty() || b.empty()) return std::ssize(a) + std::ssize(b) <= edits;
  if (edits-- == 0) return false;
  const bool swapped = a.size() > 1 && b.size() > 1 && a[0] == b[1] && a[1] == b[0];
  return IsWithinEdits(edits, a.substr(1), b) || IsWithinEdits(edits, a, b.substr(1)) ||
         IsWithinEdits(edits, a.substr(1), b.substr(1)) ||
         (swapped && IsWithinEdits(edits, a.substr(2), b.substr(2)));
}

bool IsMisspelling(std::string_view name, std::string_view known) {
  // Two edits can make a short name into an unrelated word.
  const bool is_long = known.size() >= std::size(kVariablePrefix) + 8;
  return IsWithinEdits(is_long ? 2 : 1, name, known);
}

}  // namespace

absl::StatusOr<std::vector<std::string>> UnknownVariables(std::span<const std::string> known) {
  std::vector<std::string> unknown;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    const std::string name(assignment.substr(0, assignment.find('=')));
    const std::string upper = absl::AsciiStrToUpper(name);
    if (!upper.starts_with(kVariablePrefix) || std::ranges::count(known, name) > 0) continue;
    for (const std::string& other : known) {
      if (!IsMisspelling(upper, other)) continue;
      return Invalid("the variable ", Quoted(name), " is unknown; rename it ", other,
                     ", or unset it");
    }
    unknown.push_back(name);
  }
  std::ranges::sort(unknown);
  return unknown;
}

}  // namespace sparseops
