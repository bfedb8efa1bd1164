// Where calls wait for a thread.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "kernels/base/status.h"
#include "kernels/base/thread_pool.h"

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

  // Errors are retryable.
  absl::Status Full() const;
  absl::Status CheckRoom(Duration time_left) const;
  absl::Status Push(Job& job, Duration time_left);
  void PushFront(Job& job);  // for one that has had its wait
  Job* Pop();                // null if it is empty

  // How long a job took, from which the wait is estimated.
  void Record(Duration time);
  Duration wait() const { return Duration(size_ * mean_nanoseconds_ / threads_); }

  const char* name() const { return name_; }
  int64_t size() const { return size_; }
  int64_t limit() const { return limit_; }

 private:
  const char* const name_;
  const int threads_;
  const int64_t limit_;
  std::atomic<int64_t> size_ = 0;
  std::atomic<int64_t> mean_nanoseconds_ = 0;
  std::mutex mutex_;
  std::deque<Job*> jobs_;
};

// A queue with threads of its own. `computing` jobs have a turn at once. Beside them run up to
// `waiting` that have given up their turn, and some whose turn has been ended. Thread-safe.
class Lane {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr std::chrono::milliseconds kLongTurn{100};
  static constexpr int kMaxLongJobs = 16;

  Lane(const char* name, int computing, int waiting, int64_t queue_limit)
      : queue_(name, computing, queue_limit),
        free_turns_(computing),
        pool_(computing + waiting + kMaxLongJobs) {}

  absl::Status Submit(Job& job, JobQueue::Duration time_left);
  // Lets queued jobs start beside those that have run for kLongTurn, whatever those are doing.
  void EndLongTurns(Clock::time_point now);
  // Runs `task` without a turn.
  void Schedule(std::function<void()> task) { pool_.Schedule(std::move(task)); }

  // Jobs that are stuck at one lock form a line, so that they do not use up the threads. Only the
  // first in line waits on a thread. The others are parked, and each runs again when it is first.

  // Whether the first in line has waited for a while.
  bool IsStuck(const void* lock);
  // Says that it has. Returns whether the caller is first, as it is if there was no line.
  bool MarkStuck(const void* lock, bool is_first);
  // `job` is not running. The error is retryable.
  absl::Status Park(const void* lock, Job& job);
  // For the first in line.
  void LeaveLine(const void* lock);

  JobQueue& queue() { return queue_; }
  int64_t parked() const { return parked_; }

 private:
  struct Turn {
    Clock::time_point start;
    bool ran_long = false;
  };
  struct Line {
    bool stuck = false;
    std::deque<Job*> parked;
  };

  void Start(Job& job);
  void Work(Job* job);
  // These need `mutex_`. EndTurn gives the job whose turn it is now, if any.
  Job* EndTurn(Turn& turn);
  void Resume(Job& job);

  JobQueue queue_;
  std::mutex mutex_;
  int free_turns_;
  int long_jobs_ = 0;
  std::vector<Turn*> turns_;  // oldest first
  std::map<const void*, Line> lines_;
  std::atomic<int64_t> parked_ = 0;
  ThreadPool pool_;
};

}  // namespace sparseops
