// The one path that every change to tables takes, whether it comes from a call or from the log.
#pragma once

#include <span>

#include "server/durability/store.h"
#include "server/tables/locks.h"

namespace sparseops {

// A change that has passed validation. It is for one thread, and is committed at most once.
class Change {
 public:
  // What the change does to each table, for the log. The actions may point into the change.
  using Actions = std::vector<std::pair<Table*, stored::Action>>;

  virtual ~Change() = default;

  // Takes all the memory that the change needs, out of sight of lookups.
  virtual absl::Status Reserve(const WriterLocks& /*locks*/) { return absl::OkStatus(); }
  // Is called after Reserve, if the change is to be logged.
  virtual Actions Describe() { return {}; }
  // Makes the change. It may fail only before its first write, or by losing the device.
  virtual absl::Status Apply(const PublishLocks& locks) = 0;
  // Gives back what Reserve took, after any failure.
  virtual void Cancel(const WriterLocks& /*locks*/) {}

  // Returns whether all shards make this change, so that TableProgress counts it.
  virtual bool counts() const { return true; }
};

// Holds the writer locks of the tables that a change reads or writes, so that no other change to
// them comes between. It is for one thread. All that it is given outlives it.
class Transaction {
 public:
  // Without a `store`, nothing is logged.
  Transaction(Store* store, RequestLedger::Claim& claim, WriterLocks locks)
      : store_(store), claim_(claim), locks_(std::move(locks)) {}

  const WriterLocks& locks() const { return locks_; }

  // Logs and applies a new change to the `written` tables, which are among the locked ones. Lookups
  // see all of it or none. It is durable once the log has been synced. After any error but
  // UNAVAILABLE, nothing has changed.
  absl::Status Commit(Change& change, std::span<const TablePtr> written);
  // Applies a change from the log in the same steps. The caller has set each table's change_time,
  // and afterwards restores its progress.
  absl::Status Redo(Change& change, std::span<const TablePtr> written);

 private:
  absl::Status LogAndApply(Change& change, std::span<const TablePtr> written);
  absl::Status Apply(Change& change, std::span<const TablePtr> written);

  Store* const store_;
  RequestLedger::Claim& claim_;
  WriterLocks locks_;
  bool counts_ = false;  // This says whether the change adds to its tables' progress.
};

}  // namespace sparseops
