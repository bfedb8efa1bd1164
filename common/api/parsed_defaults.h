#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "kernels/base/status.h"
#include "sparseops/api.h"

namespace sparseops {

// An api::LookupDefaults whose names have been resolved. It is a plain value.
struct ParsedDefaults {
  // These return "" if the table has no such default.
  std::string_view pooling_name() const;
  std::string_view missing_name() const;

  bool empty() const { return !pooling && !padding_key && !missing; }
  bool operator==(const ParsedDefaults&) const = default;

  // This is never kNone, so that a call can tell how many outputs it has without its tables.
  std::optional<api::Pooling> pooling;
  std::optional<int64_t> padding_key;
  std::optional<api::Missing> missing;
};

absl::StatusOr<ParsedDefaults> ParseDefaults(const api::LookupDefaults& defaults);
api::LookupDefaults Unparse(const ParsedDefaults& parsed);

}  // namespace sparseops
