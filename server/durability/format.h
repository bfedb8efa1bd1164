// The contents of a data directory, in the entries of storage/entry_file.h and the fields of
// storage/codec.h. Every later release must read them, so a struct may only gain members at its
// end, and a variant may only gain alternatives at its end.
//
//   snapshot   A Snapshot
//   table-N    A TableHeader, then Blocks that hold each of its rows and candidates once
//   log-N      A LogEntry for each change, from number N on
//
// Each table's file holds the changes up to a log entry of its own, and replay skips those. The
// file is removed as soon as the log says that its table is gone.
//
// Replay admits keys, evicts for max_rows and rounds 16-bit rows as the live change did, so those
// rules are part of the format, and so are RecordLayout and kernels/core/shard.h.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "common/api/table_spec.h"
#include "server/durability/ledger.h"
#include "server/tables/table.h"

namespace sparseops::stored {

inline constexpr char kSnapshotFile[] = "snapshot";
inline constexpr std::string_view kTableFile = "table";

using Ints = std::span<const int64_t>;
using Floats = std::span<const float>;
using Candidates = std::span<const Admission::Candidate>;

// A change is replayed by the rules that it was made under. Those of format version 1 are number 0,
// and this is the number of today's.
inline constexpr int64_t kRules = 1;

// One setting of an optimizer.
struct Setting {
  std::string name;
  std::variant<bool, int64_t, double, std::string> value;
  auto Members() { return std::tie(name, value); }
};

// A table's settings. The optimizer and the kind of initializer are stored in forms of their own,
// and not from `plain`.
struct Spec {
  api::TableSpec plain;
  int64_t init;  // It is 0 for zeros, 1 for uniform and 2 for normal.
  std::optional<std::string> optimizer;
  std::vector<Setting> settings;
  static constexpr int kVersion1Members = 13;
  auto Members() {
    return std::tie(plain.dim, plain.rows, plain.dtype, optimizer, settings, init, plain.init.low,
                    plain.init.high, plain.init.stddev, plain.init.seed, plain.max_rows, plain.ttl,
                    plain.admit_after, plain.defaults.pooling, plain.defaults.padding_key,
                    plain.defaults.missing);
  }
};

Spec FromTableSpec(const ParsedSpec& spec);
absl::StatusOr<ParsedSpec> ToTableSpec(const Spec& spec);

struct TableHeader {
  std::string name;
  std::string device;
  Spec spec;
  int64_t sequence;  // This is the last log entry that the file holds.
  int64_t size;
  int64_t index_capacity;  // With this, the table takes no more memory than it did.
  int64_t step;
  int64_t clock;
  int64_t evictions;
  uint64_t origin;
  Candidates candidates;  // Only version 1 has these here, and not in blocks.
  int64_t candidate_count = 0;
  Ints candidate_capacities;  // These are like `index_capacity`, for each generation.
  static constexpr int kVersion1Members = 11;
  auto Members() {
    return std::tie(name, device, spec, sequence, size, index_capacity, step, clock, evictions,
                    origin, candidates, candidate_count, candidate_capacities);
  }
};

struct Block {
  int64_t first;  // Without keys, the records are a fixed table's from this number on.
  Ints keys;
  Ints stamps;  // Only a table that evicts has these. See Recency.
  std::span<const std::byte> records;
  std::span<const uint16_t> coarse_times;  // Only a keyed table has these. See KeyedRows.
  Candidates candidates;
  static constexpr int kVersion1Members = 4;
  auto Members() { return std::tie(first, keys, stamps, records, coarse_times, candidates); }
};

// A TableProgress.
struct Progress {
  int64_t changes;
  int64_t confirmed;
  auto Members() { return std::tie(changes, confirmed); }
};

// A table in a snapshot. It has the values that may change without the table's file being
// rewritten.
struct SnapshotTable {
  int64_t id;
  int64_t file;
  int64_t version;
  int64_t clock;
  int64_t lookups;
  int64_t misses;
  std::optional<uint64_t> origin;  // This overrides the one in the file.
  std::optional<bool> imported;
  std::optional<Progress> progress;
  int64_t renamed = 0;
  std::string name;  // This overrides the one in the file.
  static constexpr int kVersion1Members = 6;
  auto Members() {
    return std::tie(id, file, version, clock, lookups, misses, origin, imported, progress, renamed,
                    name);
  }
};

// What format version 1 kept of a request, which is the first members of a RequestLedger::Entry.
struct Version1Request {
  uint64_t hash[2];
  uint64_t fingerprint;
  uint64_t process;
  int64_t count;
  int64_t time;
};

struct Snapshot {
  int64_t shard_index;
  int64_t shard_count;
  int64_t sequence;     // Replay starts after this log entry.
  int64_t next_number;  // The ids and file numbers of new tables start here.
  std::vector<SnapshotTable> tables;
  std::span<const Version1Request> version_1_requests;
  std::span<const ForgottenIds::Process> forgotten_processes;
  int64_t forgotten_time;
  std::span<const RequestLedger::Entry> requests;
  std::span<const ForgottenIds::Run> forgotten_runs;
  static constexpr int kVersion1Members = 8;
  auto Members() {
    return std::tie(shard_index, shard_count, sequence, next_number, tables, version_1_requests,
                    forgotten_processes, forgotten_time, requests, forgotten_runs);
  }
};

// The actions follow. Each is what one log entry does to one table.
struct Create {
  std::string name;
  std::string device;
  Spec spec;
  uint64_t origin = 0;
  static constexpr int kVersion1Members = 3;
  auto Members() { return std::tie(name, device, spec, origin); }
};

// Puts the table in a file in place, replacing any table of its name.
struct Import {
  int64_t file;
  std::string name;
  int64_t replaced = 0;  // This is the id of the replaced table, or 0.
  std::optional<int64_t> version;
  std::optional<uint64_t> origin;  // This overrides the one in the file.
  static constexpr int kVersion1Members = 1;
  auto Members() { return std::tie(file, name, replaced, version, origin); }
};

// Renames a table, replacing any table of the new name.
struct Rename {
  std::string name;
  int64_t replaced = 0;
  int64_t version = 0;
  int64_t number = 0;  // This becomes TableHistory::renamed.
  auto Members() { return std::tie(name, replaced, version, number); }
};

struct Drop {
  std::string name;
  static constexpr int kVersion1Members = 0;
  auto Members() { return std::tie(name); }
};

struct Alter {
  Spec spec;
  int64_t rules = 0;
  static constexpr int kVersion1Members = 1;
  auto Members() { return std::tie(spec, rules); }
};

// The gradients of one feature. Each key gets the gradient of its bag, times its scale.
struct Gradients {
  Ints keys;
  std::optional<Ints> lengths;  // Without them, each key is a bag.
  std::optional<Floats> scales;
  Floats of_bags;
  auto Members() { return std::tie(keys, lengths, scales, of_bags); }
};

struct Step {
  std::optional<double> lr;
  bool in_order;
  std::vector<Gradients> sources;
  int64_t rules = 0;
  static constexpr int kVersion1Members = 3;
  auto Members() { return std::tie(lr, in_order, sources, rules); }
};

struct Write {
  std::string slot;
  Ints keys;
  Floats rows;
  int64_t rules = 0;
  static constexpr int kVersion1Members = 3;
  auto Members() { return std::tie(slot, keys, rows, rules); }
};

struct Delete {
  Ints keys;
  auto Members() { return std::tie(keys); }
};

struct Evict {
  Ints keys;
  auto Members() { return std::tie(keys); }
};

// Changes nothing. Its entry says how long the table has been served, so that a crash does not
// prolong a ttl.
struct Tick {
  static auto Members() { return std::tie(); }
};

using Action = std::variant<Create, Import, Drop, Alter, Step, Write, Delete, Evict, Tick, Rename>;

struct TableAction {
  int64_t table;  // This is its TableHistory::id.
  int64_t clock;
  Action action;
  std::optional<Progress> progress;  // This is the progress after the action.
  static constexpr int kVersion1Members = 3;
  auto Members() { return std::tie(table, clock, action, progress); }
};

struct LogEntry {
  std::span<const Version1Request> version_1_request;
  std::vector<TableAction> actions;               // There is at most one for each table.
  std::span<const RequestLedger::Entry> request;  // There is one or none.
  static constexpr int kVersion1Members = 2;
  auto Members() { return std::tie(version_1_request, actions, request); }
};

// Refuses stored counts or times that are negative, or so large that counting on could overflow.
absl::Status CheckCounts(std::initializer_list<int64_t> counts);
absl::Status UsedIdError();

Progress ProgressOf(const Table& table);
absl::Status RestoreProgress(const Table& table, const std::optional<Progress>& progress);

// Converts requests that were applied when no table had an id above `newest_table`.
std::vector<RequestLedger::Entry> Upgrade(std::span<const Version1Request> requests,
                                          int64_t newest_table);

}  // namespace sparseops::stored
