#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "kernels/base/workers.h"

namespace sparseops {

// Runs tasks in the order given. The destructor waits for all of them.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  void Schedule(std::function<void()> task) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  void Work() ABSL_LOCKS_EXCLUDED(mutex_);

  absl::Mutex mutex_;
  std::vector<absl::CondVar*> idle_
      ABSL_GUARDED_BY(mutex_);  // the last to fall idle, whose caches are warm, wakes first
  std::deque<std::function<void()>> tasks_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::jthread> threads_;
};

// Splits a job between its caller and `threads - 1` helpers. The caller never waits for a helper to
// become free: it does the tasks that nobody else has taken.
class PooledWorkers final : public Workers {
 public:
  explicit PooledWorkers(int threads) : threads_(threads), helpers_(threads - 1) {}

  int threads() const override { return threads_; }

 private:
  void Run(int64_t tasks, absl::FunctionRef<void(int64_t)> fn) override;

  const int threads_;
  ThreadPool helpers_;
};

// Gives the system back what this thread's allocator keeps for reuse. A thread calls it once it has
// had no work for kIdleTime.
void ReturnIdleMemory();
inline constexpr std::chrono::seconds kIdleTime(1);

}  // namespace sparseops
