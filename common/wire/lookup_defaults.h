// A table's lookup defaults on the wire, for the server and for a client of shards.
#pragma once

#include <optional>
#include <string>

#include "common/api/parsed_defaults.h"
#include "sparseops/v1/table.pb.h"

namespace sparseops {

inline v1::LookupDefaults ToWire(const LookupDefaults& defaults) {
  v1::LookupDefaults wire;
  wire.set_pooling(std::string(defaults.pooling_name()));
  if (defaults.padding_key) wire.set_padding_key(*defaults.padding_key);
  wire.set_missing(std::string(defaults.missing_name()));
  return wire;
}

inline absl::StatusOr<LookupDefaults> FromWire(const v1::LookupDefaults& wire) {
  const auto key = wire.has_padding_key() ? std::optional(wire.padding_key()) : std::nullopt;
  return LookupDefaults::Parse(wire.pooling(), key, wire.missing());
}

}  // namespace sparseops
