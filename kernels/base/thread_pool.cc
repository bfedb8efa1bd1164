#include "kernels/base/thread_pool.h"

#include <atomic>
#include <memory>
#include <utility>

#include "kernels/base/large_blocks.h"
#include "kernels/base/memory_meter.h"

// These symbols are weak, because tests and sanitizer builds do not link mimalloc.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void mi_collect(bool force);
[[gnu::weak, gnu::visibility("default")]] void mi_thread_done();
[[gnu::weak, gnu::visibility("default")]] void mi_thread_init();
}
// NOLINTEND(readability-identifier-naming)

namespace sparseops {

ThreadPool::ThreadPool(int threads) {
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { Work(); });
}

ThreadPool::~ThreadPool() {
  const absl::MutexLock lock(&mutex_);
  stopping_ = true;
  for (absl::CondVar* wake : std::exchange(idle_, {})) wake->Signal();
}

void ThreadPool::Schedule(std::function<void()> task) {
  const absl::MutexLock lock(&mutex_);
  tasks_.push_back(std::move(task));
  if (idle_.empty()) return;
  idle_.back()->Signal();
  idle_.pop_back();
}

void ThreadPool::Work() {
  absl::CondVar wake;
  absl::Duration idle_timeout = absl::InfiniteDuration();
  mutex_.Lock();
  while (!tasks_.empty() || !stopping_) {
    std::function<void()> task;
    if (tasks_.empty()) {
      idle_.push_back(&wake);
      wake.WaitWithTimeout(&mutex_, idle_timeout);
      // A thread that signals this one also takes it off the list. If it is still listed, the wait
      // timed out.
      if (std::erase(idle_, &wake) == 0) continue;
      task = ReturnIdleMemory;
      idle_timeout = absl::InfiniteDuration();
    } else {
      task = std::move(tasks_.front());
      tasks_.pop_front();
      idle_timeout = absl::FromChrono(kIdleTime);
    }
    mutex_.Unlock();
    std::exchange(task, nullptr)();
    mutex_.Lock();
  }
  mutex_.Unlock();
}

void PooledWorkers::Run(int64_t tasks, absl::FunctionRef<void(int64_t)> fn) {
  // A helper may start after Run has returned. It then touches only this shared state.
  struct Progress {
    std::atomic<int64_t> taken = 0;
    std::atomic<int64_t> done = 0;
  };
  const auto progress = std::make_shared<Progress>();
  MemoryMeter::Helpers metered;
  const auto work = [progress, tasks, fn, &metered] {
    for (int64_t task = progress->taken++; task < tasks; task = progress->taken++) {
      metered.Run([&] { fn(task); });
      if (++progress->done == tasks) progress->done.notify_one();
    }
  };
  for (int64_t i = 1; i < std::min<int64_t>(threads_, tasks); ++i) helpers_.Schedule(work);
  work();
  for (int64_t done = progress->done; done < tasks; done = progress->done) {
    progress->done.wait(done);
  }
  metered.ThrowIfRefused();
}

void ReturnIdleMemory() {
  FreeSpareBlocks();
  if (mi_collect == nullptr) return;
  // mimalloc 2.0 releases the free parts of a segment only after its thread has abandoned it. From
  // then on, any thread can also collect the blocks in it that are freed later.
  mi_thread_done();
  mi_thread_init();
  mi_collect(true);
}

}  // namespace sparseops
