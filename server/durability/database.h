#pragma once

#include <memory>
#include <optional>

#include "server/durability/commit.h"
#include "server/durability/snapshotter.h"
#include "server/tables/placement.h"

namespace sparseops {

// A server's tables, with all that it takes to change them once and durably: the devices, the
// catalog, the request ids and the data directory, if there is one. Between opening and closing it
// is thread-safe. The tables that it hands out must not outlive it.
class Database {
 public:
  // `memory` outlives it.
  Database(Placement placement, MemoryBudget& memory)
      : placement_(std::move(placement)),
        ledger_(RequestLedger::CapacityFor(memory.limit()), memory) {}

  // A data directory is opened in three steps: OpenStore, recovery, and StartSnapshots.
  void OpenStore(std::shared_ptr<Directory> directory) {
    store_.emplace(std::move(directory), placement_, catalog_, ledger_, stats_);
  }
  void StartSnapshots(Snapshotter::Options options) {
    snapshotter_.emplace(*store_, stats_, std::move(options));
  }
  // Takes a snapshot now. There must be a data directory.
  absl::Status Snapshot() { return snapshotter_->Take(); }
  // Once no more changes come, this leaves a snapshot and no log.
  absl::Status Close();

  const Placement& placement() const { return placement_; }
  Catalog& catalog() { return catalog_; }
  RequestLedger& ledger() { return ledger_; }
  // Returns null if there is no data directory.
  Store* store() { return store_ ? &*store_ : nullptr; }
  const StorageStats& stats() const { return stats_; }

  // Returns a TableHistory::id that is higher than all before it.
  int64_t NewTableId() { return store_ ? store_->NewNumber() : ++last_table_id_; }

  // Locks the tables for a change. It fails if the call is interrupted while it waits.
  absl::StatusOr<Transaction> Begin(RequestLedger::Claim& claim, std::span<const TablePtr> tables,
                                    const Streams& streams);
  // Commits a change to `tables` in a transaction of its own. A change to the catalog has none.
  absl::Status Commit(RequestLedger::Claim& claim, Change& change,
                      std::span<const TablePtr> tables = {});

  // Runs `body`, which commits a change or finds that it has been committed before, and then waits
  // until the change is durable.
  template <typename Body>
  auto Durably(std::span<const TablePtr> tables, Body body) -> decltype(body()) {
    if (snapshotter_) snapshotter_->Throttle();
    auto result = body();
    if (result.ok()) RETURN_IF_ERROR(WaitUntilDurable(tables));
    return result;
  }
  // Returns once every change so far is durable, and notes that in the progress of `tables`.
  absl::Status WaitUntilDurable(std::span<const TablePtr> tables = {});

 private:
  const Placement placement_;
  StorageStats stats_;
  RequestLedger ledger_;
  Catalog catalog_;
  std::atomic<int64_t> last_table_id_ = 0;  // It is used only without a store.
  std::optional<Store> store_;
  std::optional<Snapshotter> snapshotter_;
};

}  // namespace sparseops
