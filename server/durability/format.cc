#include "server/durability/format.h"

#include <algorithm>

namespace sparseops::stored {
namespace {

constexpr api::Initializer::Kind kInits[] = {api::Initializer::Kind::kZeros,
                                             api::Initializer::Kind::kUniform,
                                             api::Initializer::Kind::kNormal};

}  // namespace

Spec FromTableSpec(const ParsedSpec& spec) {
  Spec stored = {Unparse(spec), std::ranges::find(kInits, spec.init.kind) - kInits};
  if (!spec.optimizer) return stored;
  stored.optimizer = spec.optimizer->def().name;
  for (const auto& [name, value] : spec.optimizer->settings().values()) {
    stored.settings.push_back({name, value});
  }
  return stored;
}

absl::StatusOr<ParsedSpec> ToTableSpec(const Spec& stored) {
  if (stored.init < 0 || stored.init >= std::ssize(kInits)) return Invalid("init is unknown");
  api::TableSpec plain = stored.plain;
  plain.init.kind = kInits[stored.init];
  if (stored.optimizer) {
    plain.optimizer = api::Optimizer{*stored.optimizer};
    for (const auto& [name, value] : stored.settings) {
      plain.optimizer->settings.emplace(name, value);
    }
  }
  ASSIGN_OR_RETURN(ParsedSpec spec, ParseSpec(plain));
  RETURN_IF_ERROR(spec.Check());
  return spec;
}

absl::Status CheckCounts(std::initializer_list<int64_t> counts) {
  const auto is_valid = [](int64_t count) { return count >= 0 && count <= kMaxCount; };
  if (std::ranges::all_of(counts, is_valid)) return absl::OkStatus();
  return absl::DataLossError("a count or a time is out of range");
}

absl::Status UsedIdError() { return absl::DataLossError("a table's id is not new"); }

Progress ProgressOf(const Table& table) {
  return {table.progress().applied.get(), table.progress().confirmed.get()};
}

absl::Status RestoreProgress(const Table& table, const std::optional<Progress>& progress) {
  // Format version 1 counted only steps. Adding one says that the table is no longer as created.
  const auto [changes, confirmed] = progress.value_or(Progress{table.step() + 1, 0});
  RETURN_IF_ERROR(CheckCounts({changes, confirmed}));
  table.progress().applied.Raise(changes);
  table.progress().durable.Raise(changes);
  table.progress().confirmed.Raise(confirmed);
  return absl::OkStatus();
}

std::vector<RequestLedger::Entry> Upgrade(std::span<const Version1Request> requests,
                                          int64_t newest_table) {
  std::vector<RequestLedger::Entry> entries;
  entries.reserve(requests.size());
  for (const auto& [hash, fingerprint, process, count, time] : requests) {
    entries.push_back({{hash[0], hash[1]}, fingerprint, process, count, time, 0, newest_table});
  }
  return entries;
}

}  // namespace sparseops::stored
