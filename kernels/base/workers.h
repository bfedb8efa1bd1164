#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/functional/function_ref.h"

namespace sparseops {

// Splits a large job over threads. This base class runs everything on the calling thread, and
// PooledWorkers adds helpers. It is thread-safe.
class Workers {
 public:
  virtual ~Workers() = default;

  // Calls `fn(begin, end)` on disjoint ranges that cover [0, count), and returns when all are done.
  // `bytes` estimates the memory that the whole job touches, and a small job is not split. Results
  // must not depend on where the ranges begin and end.
  //
  // Once the call is interrupted the remaining ranges are skipped, so check WorkScope::status()
  // afterwards.
  void ParallelFor(int64_t count, int64_t bytes, absl::FunctionRef<void(int64_t, int64_t)> fn);

  virtual int threads() const { return 1; }

 protected:
  // Calls `fn` once for each task in [0, tasks), in any order, and returns when all are done.
  virtual void Run(int64_t tasks, absl::FunctionRef<void(int64_t)> fn) {
    for (int64_t task = 0; task < tasks; ++task) fn(task);
  }
};

}  // namespace sparseops
