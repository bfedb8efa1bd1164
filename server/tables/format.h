// The contents of a data directory, in the records of storage/record_file.h and the fields of
// storage/codec.h. Every later release must read them, so a struct may only gain members at its
// end, and a variant alternatives at its end.
//
//   snapshot   A Snapshot
//   table-N    A TableHeader, then Blocks that hold each of its rows once
//   log-N      LogRecords, from number N on
//
// Each table's file is as of a log record of its own, and replay skips what it already holds.
// Replay admits keys, evicts for max_rows and rounds 16-bit rows as the live change did, so those
// rules are part of the format, and so are RecordLayout and kernels/core/shard.h.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "server/tables/ledger.h"
#include "server/tables/spec.h"

namespace sparseops::stored {

inline constexpr char kSnapshotFile[] = "snapshot";
inline constexpr std::string_view kTableFile = "table";

using Ints = std::span<const int64_t>;
using Floats = std::span<const float>;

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
  auto Members() {
    return std::tie(dim, rows, format, optimizer, settings, init, low, high, stddev, seed, max_rows,
                    ttl, admit_after);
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
  std::span<const std::byte> candidates;  // each a key, a count and a generation
  auto Members() {
    return std::tie(name, device, spec, sequence, size, index_room, step, clock, evictions, origin,
                    candidates);
  }
};

struct Block {
  int64_t first;  // without keys, the rows of a fixed table's share count up from this
  Ints keys;
  Ints stamps;  // if the table evicts
  std::span<const std::byte> records;
  auto Members() { return std::tie(first, keys, stamps, records); }
};

struct SnapshotTable {
  int64_t id;
  int64_t file;
  int64_t version;
  int64_t clock;
  int64_t lookups;
  int64_t misses;
  auto Members() { return std::tie(id, file, version, clock, lookups, misses); }
};

struct Snapshot {
  int64_t shard_index;
  int64_t shard_count;
  int64_t sequence;     // replay starts after this log record
  int64_t next_number;  // for the ids and files of tables
  std::vector<SnapshotTable> tables;
  std::span<const RequestLedger::Entry> requests;
  std::span<const RequestLedger::Forgotten> forgotten;
  int64_t forgotten_time;
  auto Members() {
    return std::tie(shard_index, shard_count, sequence, next_number, tables, requests, forgotten,
                    forgotten_time);
  }
};

struct Create {
  std::string name;
  std::string device;
  Spec spec;
  auto Members() { return std::tie(name, device, spec); }
};

// It replaces any table of its name.
struct Import {
  int64_t file;
  auto Members() { return std::tie(file); }
};

struct Drop {
  static auto Members() { return std::tie(); }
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

using Action = std::variant<Create, Import, Drop, Alter, Step, Write, Delete, Evict>;

struct TableAction {
  int64_t table;  // its id
  int64_t clock;
  Action action;
  auto Members() { return std::tie(table, clock, action); }
};

struct LogRecord {
  std::span<const RequestLedger::Entry> request;  // one or none
  std::vector<TableAction> actions;               // at most one for each table
  auto Members() { return std::tie(request, actions); }
};

}  // namespace sparseops::stored
