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
  void ParallelFor(int64_t count, int64_t bytes, absl::FunctionRef<void(int64_t, int64_t)> fn) {
    constexpr int64_t kBytesPerTask = 512 << 10;  // several times the cost of waking a thread
    constexpr int64_t kTasksPerThread = 8;
    const int64_t most = threads() == 1 ? 1 : threads() * kTasksPerThread;
    const int64_t tasks = std::min({count, std::max<int64_t>(bytes / kBytesPerTask, 1), most});
    if (tasks == 1) return fn(0, count);
    if (tasks == 0) return;
    const auto cut = [&](int64_t task) {
      return count / tasks * task + std::min(task, count % tasks);
    };
    Run(tasks, [&](int64_t task) { fn(cut(task), cut(task + 1)); });
  }

  virtual int threads() const { return 1; }

 protected:
  virtual void Run(int64_t tasks, absl::FunctionRef<void(int64_t)> fn) {
    for (int64_t task = 0; task < tasks; ++task) fn(task);
  }
};

}  // namespace sparseops
