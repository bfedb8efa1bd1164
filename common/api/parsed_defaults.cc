#include "common/api/parsed_defaults.h"

#include <algorithm>
#include <span>
#include <string>

namespace sparseops {
namespace {

// In the order of their enums.
constexpr std::string_view kPoolings[] = {"sum", "mean", "sqrtn", "max"};
constexpr std::string_view kMissing[] = {"initial", "zeros", "error"};

template <typename Enum>
absl::Status Choose(std::string_view setting, std::string_view name,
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

absl::StatusOr<LookupDefaults> LookupDefaults::Parse(std::string_view pooling,
                                                     std::optional<int64_t> padding_key,
                                                     std::string_view missing) {
  LookupDefaults defaults = {.padding_key = padding_key};
  RETURN_IF_ERROR(Choose("pooling", pooling, kPoolings, defaults.pooling));
  RETURN_IF_ERROR(Choose("missing", missing, kMissing, defaults.missing));
  return defaults;
}

std::string_view LookupDefaults::pooling_name() const {
  return pooling ? kPoolings[static_cast<int>(*pooling)] : "";
}

std::string_view LookupDefaults::missing_name() const {
  return missing ? kMissing[static_cast<int>(*missing)] : "";
}

}  // namespace sparseops
