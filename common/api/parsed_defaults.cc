#include "common/api/parsed_defaults.h"

#include <algorithm>
#include <span>
#include <string>

namespace sparseops {
namespace {

// In the order of their enums.
constexpr std::string_view kPoolings[] = {"sum", "mean", "sqrtn", "max"};
constexpr std::string_view kMissing[] = {"initial", "zeros", "error"};

// Sets `value` to the enumerator at the position of `name` in `names`, unless `name` is empty.
template <typename Enum>
absl::Status ParseName(std::string_view setting, std::string_view name,
                       std::span<const std::string_view> names, std::optional<Enum>& value) {
  if (name.empty()) return absl::OkStatus();
  if (const auto found = std::ranges::find(names, name); found != names.end()) {
    value = static_cast<Enum>(found - names.begin());
    return absl::OkStatus();
  }
  std::string known;
  for (const std::string_view choice : names) known += Cat(known.empty() ? "" : ", ", choice);
  return Invalid("a table's ", setting, " is ", Quoted(name), ", but must be one of ", known);
}

}  // namespace

absl::StatusOr<ParsedDefaults> ParseDefaults(const api::LookupDefaults& defaults) {
  ParsedDefaults parsed = {.padding_key = defaults.padding_key};
  RETURN_IF_ERROR(ParseName("pooling", defaults.pooling, kPoolings, parsed.pooling));
  RETURN_IF_ERROR(ParseName("missing", defaults.missing, kMissing, parsed.missing));
  return parsed;
}

api::LookupDefaults Unparse(const ParsedDefaults& parsed) {
  return {std::string(parsed.pooling_name()), parsed.padding_key,
          std::string(parsed.missing_name())};
}

std::string_view ParsedDefaults::pooling_name() const {
  return pooling ? kPoolings[static_cast<int>(*pooling)] : "";
}

std::string_view ParsedDefaults::missing_name() const {
  return missing ? kMissing[static_cast<int>(*missing)] : "";
}

}  // namespace sparseops
