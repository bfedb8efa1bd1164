// The one point that every change to tables passes.
#pragma once

#include <functional>
#include <span>

#include "server/durability/store.h"
#include "server/tables/locks.h"

namespace sparseops {

// A change that has passed validation.
class Change {
 public:
  // What it does to each table, for the log. The change holds up what they borrow.
  using Actions = std::vector<std::pair<const Table*, stored::Action>>;

  virtual ~Change() = default;

  // Takes all the memory that the change needs, out of sight of lookups.
  virtual absl::Status Reserve(const Streams& /*streams*/) { return absl::OkStatus(); }
  // Called after Reserve, if there is a log.
  virtual Actions Describe() = 0;
  // Makes the change, or fails before its first write, or loses the device.
  virtual absl::Status Apply(const Streams& streams) = 0;
  // Gives back what Reserve took.
  virtual void Cancel() {}

  // Whether it is one that all shards make, and so part of TableProgress.
  virtual bool counts() const { return true; }
};

// A change to the catalog, or an eviction. It has nothing to reserve.
class SimpleChange final : public Change {
 public:
  SimpleChange(Actions actions, std::function<absl::Status()> apply)
      : actions_(std::move(actions)), apply_(std::move(apply)) {}

  Actions Describe() override { return actions_; }
  absl::Status Apply(const Streams& /*streams*/) override { return apply_(); }
  bool counts() const override { return false; }

 private:
  const Actions actions_;
  const std::function<absl::Status()> apply_;
};

// Holds the writer locks of the tables that a change reads or writes, so that it is serialised with
// every other change to them.
class Transaction {
 public:
  // All the arguments outlive the transaction. Without a `store`, nothing is logged.
  // It fails if the call is interrupted while it waits for the locks.
  static absl::StatusOr<Transaction> Begin(Store* store, RequestLedger::Claim& claim,
                                           std::span<const TablePtr> tables,
                                           const Streams& streams);
  // The same, however long it takes.
  Transaction(Store* store, RequestLedger::Claim& claim, std::span<const TablePtr> tables,
              const Streams& streams)
      : Transaction(store, claim, streams, {TableLocks::Kind::kWriter, tables, streams}) {}

  // Lookups see all of the change to `written`, which are among the tables, or none of it.
  // It is safe once the log has been synced. After any error but UNAVAILABLE, nothing has changed.
  absl::Status Commit(Change& change, std::span<const TablePtr> written);

 private:
  Transaction(Store* store, RequestLedger::Claim& claim, const Streams& streams, TableLocks locks)
      : store_(store), claim_(claim), streams_(streams), locks_(std::move(locks)) {}

  absl::Status LogAndApply(Change& change, std::span<const TablePtr> written);
  absl::Status Apply(Change& change, std::span<const TablePtr> written);

  Store* const store_;
  RequestLedger::Claim& claim_;
  const Streams& streams_;
  TableLocks locks_;
};

}  // namespace sparseops
