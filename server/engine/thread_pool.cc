#include "server/engine/thread_pool.h"

#include <atomic>
#include <memory>

namespace sparseops {

ThreadPool::ThreadPool(int threads) {
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { Work(); });
}

ThreadPool::~ThreadPool() {
  const absl::MutexLock lock(&mutex_);
  stopping_ = true;
  wake_.SignalAll();
}

void ThreadPool::Schedule(std::function<void()> task) {
  const absl::MutexLock lock(&mutex_);
  tasks_.push_back(std::move(task));
  wake_.Signal();
}

void ThreadPool::Work() {
  while (true) {
    std::function<void()> task;
    {
      const absl::MutexLock lock(&mutex_);
      while (tasks_.empty() && !stopping_) wake_.Wait(&mutex_);
      if (tasks_.empty()) return;
      task = std::move(tasks_.front());
      tasks_.pop_front();
    }
    task();
  }
}

void PooledWorkers::Run(int64_t tasks, absl::FunctionRef<void(int64_t)> fn) {
  // A helper that arrives after the job is done touches only this.
  struct Progress {
    std::atomic<int64_t> taken = 0;
    std::atomic<int64_t> done = 0;
  };
  const auto progress = std::make_shared<Progress>();
  const auto work = [progress, tasks, fn] {
    for (int64_t task = progress->taken++; task < tasks; task = progress->taken++) {
      fn(task);
      if (++progress->done == tasks) progress->done.notify_one();
    }
  };
  for (int64_t i = 1; i < std::min<int64_t>(threads_, tasks); ++i) helpers_.Schedule(work);
  work();
  for (int64_t done = progress->done; done < tasks; done = progress->done) {
    progress->done.wait(done);
  }
}

}  // namespace sparseops
