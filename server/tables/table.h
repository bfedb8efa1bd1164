#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "common/api/expectation.h"
#include "kernels/core/shard.h"
#include "kernels/ops/finite.h"
#include "server/rows/arena.h"
#include "server/rows/key_index.h"
#include "server/rows/mutexes.h"
#include "server/rows/records.h"
#include "server/tables/admission.h"
#include "server/tables/progress.h"
#include "server/tables/recency.h"

namespace sparseops {

// What tables share. It outlives them.
struct TableResources {
  Workers& workers;
  MemoryBudget& host_memory;
  int64_t max_scratch_bytes;  // for the initial records that one call makes apart from a table
  Shard shard;  // a spec is that of the whole table, of which a table holds this share
};

// All that a table holds apart from what it has for each key.
struct TableState {
  TableSpec spec;
  int64_t step = 0;
  int64_t clock = 0;  // nanoseconds that it has been served
};

// An import's steps and times are at most the first. A table counts on from there, and recovery
// takes them up to the second, which is 73 years later.
inline constexpr int64_t kMaxImportedCount = INT64_MAX / 2;
inline constexpr int64_t kMaxCount = INT64_MAX / 4 * 3;

// Readable without a lock.
struct TableCounters {
  std::atomic<int64_t> size = 0;
  std::atomic<int64_t> bytes = 0;
  std::atomic<int64_t> step = 0;
  std::atomic<int64_t> lookups = 0;
  std::atomic<int64_t> misses = 0;
  std::atomic<int64_t> evictions = 0;
};

// Where a table came from, and what a data directory knows of it.
struct TableHistory {
  int64_t id = 0;  // rises with each table that is put in place; 0 for one from --load
  std::atomic<int64_t> renamed = 0;  // from the same series, when it last got another name
  bool imported = false;
  std::string device;                 // as it was asked for
  std::atomic<int64_t> sequence = 0;  // of the last log record that changed it
  int64_t file = 0;                   // its latest file, if any
  int64_t file_sequence = 0;          // what `sequence` was then
  int64_t logged_clock = 0;           // at its last stored::Tick

  // When it came to its name.
  int64_t named() const { return std::max(id, renamed.load()); }
};

// The records of one table, on one device. `stream` is always a stream of that device.
//
// It has two locks (see locks.h). The writer lock admits one change at a time, which does its slow
// preparation while lookups carry on. The rows lock is shared by lookups, and is held alone only
// while a change becomes visible. Reading needs either. A table that is not shared yet needs none.
//
// Reading is in table.cc, changing in table_changes.cc, and eviction in table_upkeep.cc.
class Table {
 public:
  // kBlank leaves new records for the caller to fill.
  enum class Start : uint8_t { kInitialized, kBlank };

  static absl::StatusOr<std::shared_ptr<Table>> Create(std::string name, TableSpec spec,
                                                       Device& device, TableResources resources,
                                                       Start start = Start::kInitialized);

  ~Table();

  // These need no lock.
  const std::string& name() const { return *name_; }
  std::shared_ptr<const TableSpec> spec() const;
  const RecordLayout& layout() const { return layout_; }
  bool keyed() const { return !fixed_rows_; }
  Device& device() const { return device_; }
  int64_t id() const { return id_; }  // never reused; locks are taken in this order
  int64_t version() const { return version_; }
  // Its identity: the same on all shards of one creation, import or file, and on no others.
  uint64_t origin() const { return origin_; }
  // Another one whenever the table is replaced, altered or opened again.
  uint64_t tag() const { return tag_; }
  TableProgress& progress() const { return progress_; }
  // Refuses a call that was made for another table or other settings, and notes what it confirms.
  absl::Status Meet(const Expectation& expected) const;
  MemoryBudget& host_memory() const { return resources_.host_memory; }
  const Shard& shard() const { return resources_.shard; }
  bool read_only() const { return read_only_; }
  int64_t size() const { return counters_.size; }
  int64_t step() const { return counters_.step; }
  TableCounters& counters() const { return counters_; }
  TableHistory& history() const { return history_; }
  // Nanoseconds that it has been served.
  int64_t Clock() const;

  // Refuses a key that the table cannot hold, unless it is `except`.
  absl::Status CheckKeys(IndexName name, std::span<const int64_t> keys,
                         std::optional<int64_t> except = std::nullopt) const;

  // Refuses a call that has this key on any shard, if the table is too small for it.
  absl::Status CheckLargestKey(uint64_t key) const;

  // The spec's, for a caller that holds either lock and so need not take a third.
  const LookupDefaults& defaults() const { return defaults_; }

  // The record of each key, or a stand-in for it.
  absl::StatusOr<Records> Find(Stream& stream, IndexName name, std::span<const int64_t> keys,
                               Missing missing) const;
  // Shortens the wait of a Find that follows soon.
  void Prefetch(std::span<const int64_t> keys) const { index_.Prefetch(keys); }

  // Refuses if the initial records of `keys` keys, after `bytes_so_far` of others, are too much for
  // one call.
  absl::Status AdmitInitialRecords(int64_t keys, int64_t bytes_so_far = 0) const;

  // Only before the table is shared, or by its catalog.
  void SetName(const std::string& name) { name_ = &*names_.insert(name).first; }
  void SetVersion(int64_t version) { version_ = version; }

  // Only before the table is shared.
  void MakeReadOnly();
  void SetOrigin(uint64_t origin) { origin_ = origin; }
  // For replay: until StartClock, changes happen at `time`.
  void StopClockAt(int64_t time);
  void StartClock(int64_t time);
  // Gives a table without keys the index of one whose KeyIndex::room was `room`.
  absl::Status SizeIndex(int64_t room);
  // Sets the records of keys that have none yet, from the rows of a host tensor.
  absl::Status Fill(std::span<const int64_t> keys, const Tensor& records,
                    std::span<const uint16_t> coarse_times = {});
  // The same for consecutive rows of a fixed table.
  absl::Status Fill(int64_t first, const Tensor& records);
  // What is gathered beside the rows while they are filled in.
  struct Bookkeeping {
    Admission admission;
    Recency recency;  // with an entry for each key, or none at all
  };
  absl::Status Restore(TableState state, Bookkeeping bookkeeping, int64_t max_count);

  // These take the locks themselves.

  // Gives back the memory of deleted and evicted rows, if there is much of it or in `any_case`.
  absl::Status Shrink(bool any_case);
  // Whether rows may be due for eviction, or memory for Shrink. After true, call PlanUpkeep.
  bool TakeDueUpkeep();
  // Upkeep is due when the next row expires, or after so many nanoseconds if that is sooner.
  void PlanUpkeep(int64_t at_the_latest);
  // How many rows it has the memory to put in order, once the rest is evicted and it has shrunk.
  int64_t AffordableMaxRows();

  // The rest needs the writer lock.

  TableState State() const;
  Workers& workers() const { return resources_.workers; }
  // Whatever stores numbers other than initial rows must raise these to cover them.
  const Bounds& bounds() const { return bounds_; }
  void RaiseBounds(Bounds bounds) { bounds_.Include(bounds); }

  // A change happens at one time, so that its replay can have the same.
  void BeginChange(bool counts) {
    change_time_ = Clock();
    change_count_ = progress_.applied.get() + (counts ? 1 : 0);
  }
  int64_t change_count() const { return change_count_; }
  int64_t change_time() const { return change_time_; }

  // Copies of records, in the rows of a host tensor.
  absl::StatusOr<Tensor> Gather(Stream& stream, std::span<const int64_t> keys) const;
  absl::StatusOr<Tensor> Gather(Stream& stream, int64_t first, int64_t count) const;

  // Records to change, for distinct keys. Those of new keys are invisible until Publish.
  struct Reservation {
    Records records;
    std::span<const int64_t> keys;
    std::vector<KeyIndex::Entry> added;
    Buffer<size_t> added_slots;
    // Of rows that it has, the entries whose coarse time is out of date.
    Buffer<KeyIndex::Entry> renewed;
    Buffer<size_t> renewed_slots;
    // Keys that are not admitted yet, with their counts, get a record that is thrown away.
    std::vector<KeyIndex::Entry> waiting;
    std::vector<int64_t> throwaway;
  };
  // An update passes how often it names each key; without that, every key is admitted.
  absl::StatusOr<Reservation> Reserve(Stream& stream, std::span<const int64_t> keys, Start start,
                                      std::optional<Bags> occurrences = std::nullopt);
  void Cancel(Reservation& reservation);
  // Makes room for `more` keys.
  absl::Status Grow(int64_t more);

  // Up to `limit` keys that have outlived `ttl`, or that do not fit in `max_rows`.
  Buffer<int64_t> DueForEviction(int64_t limit);
  // The keys in one of `parts` shares of the index, each with its CoarseTime.
  Buffer<KeyIndex::Entry> CoarseTimes(int64_t part, int64_t parts) const;
  // This shard's part of `max_rows`.
  std::optional<int64_t> MaxRows() const;

  // How a table that begins to evict orders the rows that it has. Format version 1 went by key.
  enum class Order : uint8_t { kByAge, kByKey };
  // Another spec with the same layout, and what it needs.
  struct Alteration {
    std::shared_ptr<const TableSpec> spec;
    std::shared_ptr<Recency> recency;
  };
  absl::StatusOr<Alteration> PrepareAlter(TableSpec spec, Order order = Order::kByAge) const;
  // Also needs the rows lock. Leaves the old parts in `alteration`, to be freed outside the locks.
  void Alter(Alteration& alteration);
  absl::Status Alter(TableSpec spec, Order order = Order::kByAge);

  // These also need the rows lock, alone.
  void Publish(Stream& stream, Reservation& reservation);
  void Erase(Stream& stream, std::span<const int64_t> keys);
  void Evict(Stream& stream, std::span<const int64_t> keys);

 private:
  friend class SnapshotCut;
  friend class TableCut;
  friend class TableLocks;

  class Observer {
   public:
    virtual ~Observer() = default;
    // Called before the records of `keys` change or go.
    virtual void BeforeChange(Stream& stream, std::span<const int64_t> keys) = 0;
    // Tells it to free what it holds.
    virtual void GiveUp(const absl::Status& reason) = 0;
  };

  Table(std::string name, TableSpec spec, Device& device, TableResources resources);

  Strided fixed_layout() const { return Strided::Over(fixed_.get(), layout_.record_bytes); }
  // The records from `first` on as one long row, which is quicker to copy.
  RowList RunAt(int64_t first) const {
    return RowList::Consecutive(fixed_layout().Shifted(first * layout_.record_bytes), 1);
  }
  absl::Status CheckShare(const Retention& retention) const;
  absl::Status InitializeFixed();
  absl::Status Initialize(Stream& stream, std::span<const int64_t> keys, RowList records) const;
  absl::StatusOr<Records> StandIns(Stream& stream, std::span<const int64_t> keys,
                                   Missing missing) const;
  absl::StatusOr<Reservation> TryReserve(Stream& stream, std::span<const int64_t> keys, Start start,
                                         std::optional<Bags> occurrences);
  absl::Status ReserveNewKeys(Stream& stream, Reservation& reservation, Start start,
                              std::optional<Bags> occurrences);
  absl::StatusOr<std::shared_ptr<Recency>> FirstRecency(Order order) const;
  absl::Status MoveRetiredRecords(int64_t part, int64_t parts);
  void NotifyObservers(Stream& stream, std::span<const int64_t> keys);
  void CountBytes();
  static uint64_t NewTag();

  std::set<std::string> names_;  // a running call may still refer to an earlier one
  std::atomic<const std::string*> name_;
  const RecordLayout layout_;
  const std::optional<int64_t> fixed_rows_;
  Device& device_;
  const TableResources resources_;
  const int64_t id_;
  std::atomic<int64_t> version_ = 1;
  uint64_t origin_ = 0;
  bool read_only_ = false;
  std::chrono::steady_clock::time_point clock_zero_ = std::chrono::steady_clock::now();
  bool clock_stopped_ = false;
  int64_t change_time_ = 0;
  int64_t change_count_ = 0;
  std::atomic<uint64_t> tag_;
  std::atomic<int64_t> upkeep_time_ = 0;  // by its clock
  mutable absl::Mutex spec_lock_;         // GCC 12's atomic shared_ptr has a race
  std::shared_ptr<const TableSpec> spec_;
  LookupDefaults defaults_;
  mutable TableCounters counters_;
  mutable TableHistory history_;
  mutable TableProgress progress_;

  absl::Mutex shrink_lock_;  // comes before the other two
  InterruptibleMutex writer_lock_;
  RowsMutex rows_lock_;

  Memory fixed_;    // a fixed table's records; a keyed one has the rest
  KeyIndex index_;  // see row_entry.h
  RecordArena arena_;
  std::shared_ptr<Recency> recency_;  // if it evicts
  Admission admission_;
  Bounds bounds_;

  std::vector<Observer*> observers_;
};

using TablePtr = std::shared_ptr<Table>;

}  // namespace sparseops
