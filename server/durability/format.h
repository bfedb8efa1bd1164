// The contents of a data directory, in the records of storage/entry_file.h and the fields of
// storage/codec.h. Every later release must read them, so a struct may only gain members at its
// end, and a variant alternatives at its end.
//
//   snapshot   A Snapshot
//   table-N    A TableHeader, then Blocks that hold each of its rows and candidates once
//   log-N      LogRecords, from number N on
//
// Each table's file is as of a log record of its own, and replay skips what it already holds. The
// file is removed as soon as the log says that its table is gone.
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
#include "server/tables/admission.h"

namespace sparseops::stored {

inline constexpr char kSnapshotFile[] = "snapshot";
inline constexpr std::string_view kTableFile = "table";

using Ints = std::span<const int64_t>;
using Floats = std::span<const float>;
using Candidates = std::span<const Admission::Candidate>;

// A change is replayed by the rules that it was made under: 0 in format version 1, and now these.
inline constexpr int64_t kRules = 1;

struct Setting {
  std::string name;
  std::variant<bool, int64_t, double, std::string> value;
  auto Members() { return std::tie(name, value); }
};

struct Spec {
  int64_t dim;
  std::optional<int64_t> rows;
  std::string format;
  std::optional<std::string> optimizer;
  std::vector<Setting> settings;
  int64_t init;  // 0 zeros, 1 uniform, 2 normal
  double low, high, stddev;
  uint64_t seed;
  std::optional<int64_t> max_rows;
  std::optional<double> ttl;
  int64_t admit_after;
  std::string pooling;
  std::optional<int64_t> padding_key;
  std::string missing;
  static constexpr int kVersion1Members = 13;
  auto Members() {
    return std::tie(dim, rows, format, optimizer, settings, init, low, high, stddev, seed, max_rows,
                    ttl, admit_after, pooling, padding_key, missing);
  }
};

Spec FromTableSpec(const TableSpec& spec);
absl::StatusOr<TableSpec> ToTableSpec(const Spec& spec);

struct TableHeader {
  std::string name;
  std::string device;
  Spec spec;
  int64_t sequence;  // of the last log record that it holds
  int64_t size;
  int64_t index_room;  // so that it takes no more memory than it did
  int64_t step;
  int64_t clock;
  int64_t evictions;
  uint64_t origin;
  Candidates candidates;  // only in version 1; they now come in blocks
  int64_t candidate_count = 0;
  Ints candidate_rooms;  // as `index_room`, for each generation
  static constexpr int kVersion1Members = 11;
  auto Members() {
    return std::tie(name, device, spec, sequence, size, index_room, step, clock, evictions, origin,
                    candidates, candidate_count, candidate_rooms);
  }
};

struct Block {
  int64_t first;  // without keys, the rows of a fixed table's share count up from this
  Ints keys;
  Ints stamps;  // if the table evicts
  std::span<const std::byte> records;
  std::span<const uint16_t> coarse_times;  // of a keyed table; see row_entry.h
  Candidates candidates;
  static constexpr int kVersion1Members = 4;
  auto Members() { return std::tie(first, keys, stamps, records, coarse_times, candidates); }
};

// See server/tables/progress.h.
struct Progress {
  int64_t changes;
  int64_t confirmed;
  auto Members() { return std::tie(changes, confirmed); }
};

struct SnapshotTable {
  int64_t id;
  int64_t file;
  int64_t version;
  int64_t clock;
  int64_t lookups;
  int64_t misses;
  std::optional<uint64_t> origin;  // in place of its file's
  std::optional<bool> imported;
  std::optional<Progress> progress;
  int64_t renamed = 0;
  std::string name;  // in place of its file's
  static constexpr int kVersion1Members = 6;
  auto Members() {
    return std::tie(id, file, version, clock, lookups, misses, origin, imported, progress, renamed,
                    name);
  }
};

// What version 1 kept of a request: the start of a RequestLedger::Entry.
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
  int64_t sequence;     // replay starts after this log record
  int64_t next_number;  // for the ids and files of tables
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

struct Create {
  std::string name;
  std::string device;
  Spec spec;
  uint64_t origin = 0;
  static constexpr int kVersion1Members = 3;
  auto Members() { return std::tie(name, device, spec, origin); }
};

// It replaces any table of its name.
struct Import {
  int64_t file;
  std::string name;
  int64_t replaced = 0;  // the id of that table
  std::optional<int64_t> version;
  std::optional<uint64_t> origin;  // in place of its file's
  static constexpr int kVersion1Members = 1;
  auto Members() { return std::tie(file, name, replaced, version, origin); }
};

// It too replaces any table of that name.
struct Rename {
  std::string name;
  int64_t replaced = 0;
  int64_t version = 0;
  int64_t number = 0;  // for TableHistory::renamed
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

// Each key gets its bag's gradient, times its scale.
struct Gradients {
  Ints keys;
  std::optional<Ints> lengths;  // without them, each key is a bag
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

// Only says how long the table has been served, so that a crash does not prolong a ttl.
struct Tick {
  static auto Members() { return std::tie(); }
};

using Action = std::variant<Create, Import, Drop, Alter, Step, Write, Delete, Evict, Tick, Rename>;

struct TableAction {
  int64_t table;  // its id
  int64_t clock;
  Action action;
  std::optional<Progress> progress;  // after the action
  static constexpr int kVersion1Members = 3;
  auto Members() { return std::tie(table, clock, action, progress); }
};

struct LogRecord {
  std::span<const Version1Request> version_1_request;
  std::vector<TableAction> actions;               // at most one for each table
  std::span<const RequestLedger::Entry> request;  // one or none
  static constexpr int kVersion1Members = 2;
  auto Members() { return std::tie(version_1_request, actions, request); }
};

}  // namespace sparseops::stored
