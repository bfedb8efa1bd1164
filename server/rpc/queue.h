// Where calls wait for a thread.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>

#include "kernels/core/status.h"
#include "server/engine/thread_pool.h"

namespace sparseops {

class Job {
 public:
  // `on_waiting` is to be called if the job stops computing before it is done. The job may be gone
  // when this returns.
  virtual void Run(absl::FunctionRef<void()> on_waiting) = 0;

 protected:
  ~Job() = default;
};

// Jobs in the order of their arrival. It refuses early what it could only answer late, so that no
// work is spent on calls whose clients have given up. Thread-safe.
class JobQueue {
 public:
  using Duration = std::chrono::nanoseconds;

  // `threads` take jobs from it.
  JobQueue(const char* name, int threads, int64_t limit)
      : name_(name), threads_(threads), limit_(limit) {}

  // Errors are momentary.
  absl::Status CheckRoom(Duration time_left) const;
  absl::Status Push(Job& job, Duration time_left);
  Job* Pop();  // null if it is empty

  // How long a job took, from which the wait is estimated.
  void Record(Duration time);
  Duration wait() const { return Duration(size_ * mean_nanoseconds_ / threads_); }

  const char* name() const { return name_; }
  int64_t size() const { return size_; }

 private:
  const char* const name_;
  const int threads_;
  const int64_t limit_;
  std::atomic<int64_t> size_ = 0;
  std::atomic<int64_t> mean_nanoseconds_ = 0;
  std::mutex mutex_;
  std::deque<Job*> jobs_;
};

// A queue with threads of its own: `computing` jobs run at once, beside up to `waiting` that have
// given up their turn. Thread-safe.
class Lane {
 public:
  Lane(const char* name, int computing, int waiting, int64_t queue_limit)
      : queue_(name, computing, queue_limit), free_turns_(computing), pool_(computing + waiting) {}

  absl::Status Submit(Job& job, JobQueue::Duration time_left);
  JobQueue& queue() { return queue_; }

 private:
  void Start(Job& job);
  void Work(Job* job);
  Job* PassTurn();

  JobQueue queue_;
  std::mutex mutex_;
  int free_turns_;
  ThreadPool pool_;
};

}  // namespace sparseops
