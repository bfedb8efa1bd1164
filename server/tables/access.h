// Proofs that a caller holds one of a table's locks.
//
// A table has two locks. The writer lock lets in one change at a time, which does its slow
// preparation while lookups go on. The rows lock is shared by lookups, and a change holds it
// exclusively only while it becomes visible.
//
// A function that needs a lock takes one of these empty types as an argument, and only the classes
// that hold the locks (see locks.h) derive from them. Clang's annotations cannot do this job, since
// a call locks a set of tables that is known only at run time. The type proves the kind of lock;
// the caller must still pass a lock that covers the table in question.
#pragma once

namespace sparseops {

// The caller holds either lock, so it may read the table's rows.
class ReadAccess {
 protected:
  ReadAccess() = default;
};

// The caller holds the writer lock, so it may also change what lookups cannot see.
class WriteAccess : public ReadAccess {
 protected:
  WriteAccess() = default;
};

// The caller holds both locks exclusively, or the table is not shared yet. It may change anything.
class PublishAccess : public WriteAccess {
 protected:
  PublishAccess() = default;
};

}  // namespace sparseops
