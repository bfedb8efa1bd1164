#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "kernels/backend/device.h"
#include "server/tables/arena.h"
#include "server/tables/key_index.h"
#include "server/tables/spec.h"

namespace sparseops {

// What a key without a row reads as.
enum class Missing : uint8_t { kInitial, kZeros, kError };

// Records on a device, and whatever holds them up.
struct Records {
  RowList list;
  Buffer<int64_t> addresses;
  Tensor scratch;
};

// What tables share. It outlives them.
struct TableResources {
  Workers& workers;
  MemoryBudget& host_memory;
  int64_t max_scratch_bytes;  // for the initial rows of one lookup's missing keys
};

// The records of one table, on one device. `stream` is always a stream of that device.
//
// It has two locks (see locks.h). The writer lock admits one change at a time, which does its slow
// preparation while lookups carry on. The rows lock is shared by lookups, and is held alone only
// while a change becomes visible. Reading needs either.
class Table {
 public:
  // kBlank leaves a fixed table's records for the caller to fill.
  enum class Start : uint8_t { kInitialized, kBlank };

  static absl::StatusOr<std::shared_ptr<Table>> Create(std::string name, TableSpec spec,
                                                       Device& device, TableResources resources,
                                                       Start start = Start::kInitialized);

  const std::string& name() const { return name_; }
  const TableSpec& spec() const { return spec_; }
  Device& device() const { return device_; }
  // Never reused. Locks are taken in this order.
  int64_t id() const { return id_; }

  // These need no lock.
  int64_t size() const { return size_; }
  int64_t bytes() const { return bytes_; }
  int64_t step() const { return step_; }
  bool read_only() const { return read_only_; }
  // Before the table is shared.
  void MakeReadOnly() { read_only_ = true; }

  // Refuses a key that the table cannot hold, unless it is `except`.
  absl::Status CheckKeys(IndexName name, std::span<const int64_t> keys,
                         std::optional<int64_t> except = std::nullopt) const;

  // The record of each key, or a stand-in for it.
  absl::StatusOr<Records> Find(Stream& stream, IndexName name, std::span<const int64_t> keys,
                               Missing missing) const;

  // New records, apart from the table, for rows that start afresh from their initial values...
  absl::StatusOr<Records> InitialRecords(Stream& stream, std::span<const int64_t> keys) const;
  // ...or from float32 rows on the host.
  absl::StatusOr<Records> RecordsFrom(Stream& stream, RowList rows) const;

  // The rest needs the writer lock.

  // Records for distinct keys. Those of new keys are invisible until Publish.
  struct Reservation {
    Records records;
    std::vector<KeyIndex::Entry> added;
  };
  absl::StatusOr<Reservation> Reserve(Stream& stream, std::span<const int64_t> keys, Start start);
  void Cancel(Reservation& reservation);

  // These also need the rows lock, alone.
  void Publish(Reservation& reservation);
  void Erase(std::span<const int64_t> keys);
  void CountStep() { ++step_; }

 private:
  friend class TableLocks;

  Table(std::string name, TableSpec spec, Device& device, TableResources resources);

  Strided fixed_layout() const { return Strided::Over(fixed_.get(), spec_.record_bytes()); }
  absl::Status InitializeFixed();
  absl::Status Initialize(Stream& stream, std::span<const int64_t> keys, RowList records) const;
  absl::StatusOr<Records> StandIns(Stream& stream, std::span<const int64_t> keys,
                                   Missing missing) const;
  absl::Status Grow(int64_t more);
  template <typename RowOf>
  absl::StatusOr<Records> MakeRecords(Stream& stream, int64_t count, RowOf row_of) const;

  const std::string name_;
  const TableSpec spec_;
  Device& device_;
  const TableResources resources_;
  const int64_t id_;
  bool read_only_ = false;

  absl::Mutex writer_lock_;
  absl::Mutex rows_lock_;

  Memory fixed_;  // with `rows`; else the two below
  KeyIndex index_;
  RecordArena arena_;

  std::atomic<int64_t> size_ = 0;
  std::atomic<int64_t> bytes_ = 0;
  std::atomic<int64_t> step_ = 0;
};

using TablePtr = std::shared_ptr<Table>;

}  // namespace sparseops
