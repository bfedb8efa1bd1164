#include "kernels/base/workers.h"

#include "kernels/base/work_scope.h"

namespace sparseops {

void Workers::ParallelFor(int64_t count, int64_t bytes,
                          absl::FunctionRef<void(int64_t, int64_t)> fn) {
  constexpr int64_t kMinTaskBytes = 512 << 10;  // several times the cost of waking a thread
  constexpr int64_t kMaxTaskBytes = 4 << 20;    // a call can be interrupted between two tasks
  constexpr int64_t kTasksPerThread = 8;
  if (count == 0 || !WorkScope::Check(bytes).ok()) return;
  const int64_t tasks_for_balance = threads() == 1 ? 1 : threads() * kTasksPerThread;
  const int64_t tasks = std::min({count, std::max<int64_t>(bytes / kMinTaskBytes, 1),
                                  std::max(tasks_for_balance, bytes / kMaxTaskBytes)});
  if (tasks == 1) return fn(0, count);
  const auto start_of = [&](int64_t task) {
    return count / tasks * task + std::min(task, count % tasks);
  };
  WorkScope* const scope = WorkScope::Current();
  Run(tasks, [&](int64_t task) {
    const WorkScope::Enter helping(scope);
    if (!WorkScope::ShouldStop()) fn(start_of(task), start_of(task + 1));
  });
}

}  // namespace sparseops
