#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/functional/function_ref.h"

namespace sparseops {

// The threads that a large job is split over. This base class is the calling thread alone.
class Workers {
 public:
  virtual ~Workers() = default;

  // Calls `fn(begin, end)` on ranges that cover [0, count), and returns when all are done.
  // `bytes` is about how much memory the whole job touches; a small job is not split.
  // A result must not depend on where the ranges are cut.
  // Ranges are left out once the call is interrupted, so ask WorkScope::status() afterwards.
  void ParallelFor(int64_t count, int64_t bytes, absl::FunctionRef<void(int64_t, int64_t)> fn);

  virtual int threads() const { return 1; }

 protected:
  virtual void Run(int64_t tasks, absl::FunctionRef<void(int64_t)> fn) {
    for (int64_t task = 0; task < tasks; ++task) fn(task);
  }
};

}  // namespace sparseops
