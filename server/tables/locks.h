// The classes that hold tables' locks. access.h describes the locks. Each of these is for one
// thread, and serves as the proof that it holds them.
#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "server/tables/streams.h"
#include "server/tables/table.h"

namespace sparseops {

// Holds one kind of lock on all the tables of a call. Before it releases them it waits for the work
// on the call's streams, so a GPU never uses rows that are no longer locked. The tables and the
// streams outlive it.
template <typename Access>
class TableLocks : public Access {
 public:
  // A table may be listed more than once. This fails if the call is interrupted while it waits,
  // which a call on a network thread always is.
  static absl::StatusOr<TableLocks> Take(std::span<const TablePtr> tables, const Streams& streams);
  // Does the same, but waits however long it takes.
  TableLocks(std::span<const TablePtr> tables, const Streams& streams);
  TableLocks(TableLocks&&) noexcept = default;
  ~TableLocks();

  // Lists each table once.
  std::span<Table* const> tables() const { return tables_; }
  const Streams& streams() const { return streams_; }
  Stream& StreamOf(const Table& table) const { return streams_.On(table.device()); }

 private:
  explicit TableLocks(const Streams& streams) : streams_(streams) {}

  // Clang cannot follow a set of locks that is known only at run time.
  absl::Status LockAll(std::span<const TablePtr> tables) ABSL_NO_THREAD_SAFETY_ANALYSIS;
  absl::Status Lock(Table& table) const ABSL_NO_THREAD_SAFETY_ANALYSIS;
  void Unlock(Table& table) const ABSL_NO_THREAD_SAFETY_ANALYSIS;

  const Streams& streams_;
  bool brief_ = false;
  std::vector<Table*> tables_;  // These are the ones that it has locked.
};

// Shares the rows locks.
using ReadLocks = TableLocks<ReadAccess>;
// Holds the writer locks.
using WriterLocks = TableLocks<WriteAccess>;
// Holds the rows locks exclusively. The caller must already hold the writer locks.
using PublishLocks = TableLocks<PublishAccess>;

// Holds the writer lock of one table for background work, which is never interrupted.
class WriterGuard : public WriteAccess {
 public:
  explicit WriterGuard(Table& table) : lock_(table.writer_mutex()) {}

 private:
  const std::lock_guard<InterruptibleMutex> lock_;
};

// Waits for the long reads that are under way. A change does this while it can still be
// interrupted, so that it seldom has to wait for PublishLocks, when it no longer can.
absl::Status AwaitLongReads(const WriteAccess& access, std::span<const TablePtr> tables);

}  // namespace sparseops
