#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "common/api/checks.h"
#include "kernels/ops/finite.h"
#include "server/rows/row_store.h"
#include "server/tables/access.h"
#include "server/tables/bookkeeping.h"
#include "server/tables/identity.h"
#include "server/tables/retention.h"

namespace sparseops {

// What all the tables of a server share. The workers and the budget outlive the tables.
struct TableResources {
  Workers& workers;
  MemoryBudget& host_memory;
  // The limit on the initial records that one call makes outside of any table.
  int64_t max_scratch_bytes;
  // A spec describes a whole table, of which this server holds this share.
  Shard shard;
};

// All that a table stores apart from what it has for each key.
struct TableState {
  ParsedSpec spec;
  int64_t step = 0;
  int64_t clock = 0;
};

// Watches a table in order to read it as it was at an earlier moment.
class TableObserver {
 public:
  virtual ~TableObserver() = default;
  // Is called before the records of `keys` are added, changed or removed.
  virtual void BeforeChange(const WriteAccess& access, Stream& stream,
                            std::span<const int64_t> keys) = 0;
  // Is called when a change needs memory. The observer may fail and free what it holds.
  virtual void GiveUp(const absl::Status& /*reason*/) {}
};

// An embedding table. It joins a RowStore, which holds the records, to the table's settings and its
// RetentionPolicy. A `stream` argument is always a stream of the table's device.
//
// It is thread-safe: a method that needs a lock takes a proof of it (see access.h), and the others
// need none. Calls hold it by TablePtr, so dropping a table never frees rows under a running call.
class Table : public TableIdentity {
 public:
  // What new records hold. With kBlank, the caller fills them in.
  enum class Start : uint8_t { kInitialized, kBlank };

  // A keyed table takes the memory for `expected_keys` at once.
  static absl::StatusOr<std::shared_ptr<Table>> Create(const std::string& name,
                                                       const ParsedSpec& spec, Device& device,
                                                       TableResources resources, Start start,
                                                       int64_t expected_keys);
  ~Table();

  std::shared_ptr<const ParsedSpec> spec() const;
  const RecordLayout& layout() const { return layout_; }
  bool keyed() const { return !fixed_rows_; }
  Device& device() const { return device_; }
  MemoryBudget& host_memory() const { return resources_.host_memory; }
  const Shard& shard() const { return resources_.shard; }
  int64_t size() const { return counters_.size; }
  int64_t step() const { return counters_.step; }
  bool read_only() const { return read_only_; }
  // The table must not be shared yet.
  void MakeReadOnly();

  TableClock& clock() const { return clock_; }
  TableCounters& counters() const { return counters_; }
  TableProgress& progress() const { return progress_; }
  TableHistory& history() const { return history_; }
  TableUpkeep& upkeep() const { return upkeep_; }

  // Calls take these through the classes in locks.h.
  InterruptibleMutex& writer_mutex() { return writer_mutex_; }
  RowsMutex& rows_mutex() { return rows_->mutex(); }

  // Refuses a call that was meant for another table or other settings. Otherwise it notes the
  // progress that the call confirms.
  absl::Status CheckExpectation(const api::Expectation& expected) const;
  // Describes the table for the checks in common/api. Only those of a batch need its `defaults`.
  api::TableTraits Traits(const ParsedDefaults& defaults = {}) const {
    return {name(), layout_.dim, fixed_rows_, shard(), defaults};
  }
  // Refuses if the initial records of so many `keys`, added to `bytes_so_far`, are too much for one
  // call.
  absl::Status CheckInitialRecordsFit(int64_t keys, int64_t bytes_so_far = 0) const;

  RecordMaker NewRecordMaker(Stream& stream) const { return {spec(), stream, resources_.workers}; }

  // Reading.

  // This equals spec()->defaults, but saves a lookup from taking the spec's lock.
  const ParsedDefaults& defaults(const ReadAccess& /*access*/) const { return defaults_; }
  const RowStore& rows(const ReadAccess& /*access*/) const { return *rows_; }
  // Finds the record of each key. For a key without one it makes a stand-in, as `missing` says.
  absl::StatusOr<Records> Find(const ReadAccess& access, Stream& stream, IndexName name,
                               std::span<const int64_t> keys, api::Missing missing) const;
  // Copies the keys' records into the rows of a host tensor.
  absl::StatusOr<Tensor> Gather(const ReadAccess& access, Stream& stream,
                                std::span<const int64_t> keys) const;
  TableState State(const ReadAccess& /*access*/) const { return {*spec(), step(), clock_.Now()}; }

  // Preparing a change, which lookups do not see.

  RowStore& mutable_rows(const WriteAccess& /*access*/) { return *rows_; }
  RetentionPolicy& retention(const WriteAccess& /*access*/) { return retention_; }
  std::vector<TableObserver*>& observers(const WriteAccess& /*access*/) { return observers_; }
  // Bounds on the numbers in the records. Whoever stores anything but initial rows must raise them.
  Bounds& bounds(const WriteAccess& /*access*/) { return bounds_; }
  // The time on the table's clock at which the current change happens. All parts of a change use
  // the same time, so that its replay can too.
  int64_t& change_time(const WriteAccess& /*access*/) { return change_time_; }
  // Brings the size and the bytes in counters() up to date.
  void Recount(const WriteAccess& access);

  // Reserves a record for each of the distinct `keys`, which outlive the result. Publish or Cancel
  // must follow. An update passes how often it names each key; otherwise every key is admitted.
  absl::StatusOr<TableReservation> Reserve(const WriteAccess& access, Stream& stream,
                                           std::span<const int64_t> keys, Start start,
                                           std::optional<Bags> occurrences = std::nullopt);
  void Cancel(const WriteAccess& access, TableReservation& reservation);

  // New settings, which keep the layout of the records, with the memory that they need.
  struct Alteration {
    std::shared_ptr<const ParsedSpec> spec;
    std::shared_ptr<Recency> recency;
  };
  absl::StatusOr<Alteration> PrepareAlter(const WriteAccess& access, ParsedSpec spec,
                                          RetentionPolicy::Order order);

  // Making a change visible, which cannot fail.

  // Adds the reservation's new keys, and evicts others if they would exceed max_rows.
  void Publish(const PublishAccess& access, Stream& stream, TableReservation& reservation);
  // Removes rows from a keyed table. With `evicts`, they count as evictions.
  void Erase(const PublishAccess& access, Stream& stream, std::span<const int64_t> keys,
             bool evicts);
  // Leaves the old settings in `alteration`, so that they can be freed outside the locks.
  void Alter(const PublishAccess& access, Alteration& alteration);

 private:
  Table(const std::string& name, const ParsedSpec& spec, Device& device, TableResources resources);

  absl::Status AddStandIns(Stream& stream, std::span<const int64_t> keys, api::Missing missing,
                           Records& found) const;
  void NotifyObservers(const WriteAccess& access, Stream& stream, std::span<const int64_t> keys);

  const RecordLayout layout_;
  const std::optional<int64_t> fixed_rows_;
  Device& device_;
  const TableResources resources_;
  bool read_only_ = false;

  // A mutex guards the spec because GCC 12's atomic shared_ptr has a race.
  mutable absl::Mutex spec_mutex_;
  std::shared_ptr<const ParsedSpec> spec_ ABSL_GUARDED_BY(spec_mutex_);

  // Lookups read these two.
  ParsedDefaults defaults_;
  std::unique_ptr<RowStore> rows_;

  mutable TableClock clock_;
  mutable TableCounters counters_;
  mutable TableProgress progress_;
  mutable TableHistory history_;
  mutable TableUpkeep upkeep_;

  // Only the holder of the writer lock uses the rest.
  InterruptibleMutex writer_mutex_;
  RetentionPolicy retention_;
  std::vector<TableObserver*> observers_;
  Bounds bounds_;
  int64_t change_time_ = 0;
};

using TablePtr = std::shared_ptr<Table>;

// These put a table's name before an error's message.
using api::InTable;
inline absl::Status InTable(const Table& table, const absl::Status& status) {
  return InTable(table.name(), status);
}

}  // namespace sparseops
