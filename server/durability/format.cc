#include "server/durability/format.h"

#include <algorithm>

namespace sparseops::stored {
namespace {

constexpr Initializer::Kind kInits[] = {Initializer::Kind::kZeros, Initializer::Kind::kUniform,
                                        Initializer::Kind::kNormal};

}  // namespace

Spec FromTableSpec(const TableSpec& spec) {
  Spec stored = {.dim = spec.dim,
                 .rows = spec.rows,
                 .format = ToString(spec.format),
                 .init = std::ranges::find(kInits, spec.init.kind) - kInits,
                 .low = spec.init.low,
                 .high = spec.init.high,
                 .stddev = spec.init.stddev,
                 .seed = spec.init.seed,
                 .max_rows = spec.retention.max_rows,
                 .ttl = spec.retention.ttl,
                 .admit_after = spec.retention.admit_after,
                 .pooling = std::string(spec.defaults.pooling_name()),
                 .padding_key = spec.defaults.padding_key,
                 .missing = std::string(spec.defaults.missing_name())};
  if (!spec.optimizer) return stored;
  stored.optimizer = spec.optimizer->def().name;
  for (const auto& [name, value] : spec.optimizer->settings().values()) {
    stored.settings.push_back({name, value});
  }
  return stored;
}

absl::StatusOr<TableSpec> ToTableSpec(const Spec& stored) {
  if (stored.init < 0 || stored.init >= std::ssize(kInits)) return Invalid("init is unknown");
  TableSpec spec = {
      .dim = stored.dim,
      .rows = stored.rows,
      .init = {kInits[stored.init], stored.low, stored.high, stored.stddev, stored.seed},
      .retention = {stored.max_rows, stored.ttl, stored.admit_after}};
  ASSIGN_OR_RETURN(spec.format, ParseRowFormat(stored.format));
  ASSIGN_OR_RETURN(spec.defaults,
                   LookupDefaults::Parse(stored.pooling, stored.padding_key, stored.missing));
  if (stored.optimizer) {
    Attributes settings;
    for (const auto& [name, value] : stored.settings) settings.emplace(name, value);
    ASSIGN_OR_RETURN(spec.optimizer, Optimizer::Make(*stored.optimizer, std::move(settings)));
  }
  RETURN_IF_ERROR(spec.Check());
  return spec;
}

}  // namespace sparseops::stored
