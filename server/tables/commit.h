// The one point that every change to tables passes.
#pragma once

#include <functional>
#include <span>

#include "server/tables/catalog.h"
#include "server/tables/ledger.h"
#include "server/tables/locks.h"

namespace sparseops {

// A change that has passed validation.
class Change {
 public:
  virtual ~Change() = default;

  // Takes all the memory that the change needs, out of sight of lookups.
  virtual absl::Status Reserve(const Streams& /*streams*/) { return absl::OkStatus(); }
  // Makes the change, or fails before its first write, or loses the device.
  virtual absl::Status Apply(const Streams& streams) = 0;
  // Gives back what Reserve took.
  virtual void Cancel() {}
};

// A change that has nothing to give back. Either function may be null.
class SimpleChange final : public Change {
 public:
  using Function = std::function<absl::Status()>;

  explicit SimpleChange(Function apply, Function reserve = nullptr)
      : apply_(std::move(apply)), reserve_(std::move(reserve)) {}

  absl::Status Reserve(const Streams& /*streams*/) override { return Run(reserve_); }
  absl::Status Apply(const Streams& /*streams*/) override { return Run(apply_); }

 private:
  static absl::Status Run(const Function& step) { return step ? step() : absl::OkStatus(); }

  const Function apply_;
  const Function reserve_;
};

// Holds the writer locks of the tables that a change reads or writes, so that it is serialised with
// every other change to them.
class Transaction {
 public:
  // All the arguments outlive the transaction.
  Transaction(RequestLedger::Claim& claim, std::span<const TablePtr> tables, const Streams& streams)
      : claim_(claim), streams_(streams), locks_(TableLocks::Kind::kWriter, tables, streams) {}

  // Lookups see all of the change to `written`, which are among the tables, or none of it.
  absl::Status Commit(Change& change, std::span<const TablePtr> written);

 private:
  RequestLedger::Claim& claim_;
  const Streams& streams_;
  TableLocks locks_;
};

}  // namespace sparseops
