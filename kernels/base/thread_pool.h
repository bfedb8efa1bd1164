// A pool of threads, and the Workers that split large kernels over one.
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

// A fixed set of threads that start tasks in the order in which they were scheduled. It is
// thread-safe. The destructor waits until every scheduled task has run.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  void Schedule(std::function<void()> task) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  void Work() ABSL_LOCKS_EXCLUDED(mutex_);

  absl::Mutex mutex_;
  // The wake-up signals of the idle threads. The thread that became idle last is woken first,
  // because its caches are warm.
  std::vector<absl::CondVar*> idle_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::function<void()>> tasks_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  // This is declared last, so that the threads are joined before the state above is destroyed.
  std::vector<std::jthread> threads_;
};

// Splits a job between the calling thread and `threads - 1` helper threads. The caller never waits
// for a helper to become free, because it runs every task that no helper has taken. It is
// thread-safe, so many calls can share it, and it must outlive them.
class PooledWorkers final : public Workers {
 public:
  explicit PooledWorkers(int threads) : threads_(threads), helpers_(threads - 1) {}

  int threads() const override { return threads_; }

 private:
  void Run(int64_t tasks, absl::FunctionRef<void(int64_t)> fn) override;

  const int threads_;
  ThreadPool helpers_;
};

// Returns to the system the memory that this thread's allocator and the cache of large blocks keep
// for reuse. A thread calls it once it has had no work for kIdleTime.
void ReturnIdleMemory();
inline constexpr std::chrono::seconds kIdleTime(1);

}  // namespace sparseops
