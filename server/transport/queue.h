// Where calls wait for a thread.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <map>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "kernels/base/status.h"
#include "kernels/base/thread_pool.h"

namespace sparseops {

// Work that can be queued. Queues do not own their jobs.
class Job {
 public:
  // The job calls `end_turn` if it stops computing before it is done, so that another can start. It
  // may be gone when this returns.
  virtual void Run(absl::FunctionRef<void()> end_turn) = 0;

 protected:
  ~Job() = default;
};

// Jobs in the order of their arrival. It refuses early what it could only answer late, so that no
// work is spent on calls whose clients have given up. Thread-safe.
class JobQueue {
 public:
  using Duration = std::chrono::nanoseconds;

  // `threads` is how many threads take jobs from it, and `limit` is the most jobs that it holds.
  JobQueue(const char* name, int threads, int64_t limit)
      : name_(name), threads_(threads), limit_(limit) {}

  // The error for a job beyond the limit. It is retryable, as are all of this class's errors.
  absl::Status FullError() const;
  // Whether Push would now accept a job whose deadline is `time_left` away.
  absl::Status CheckCapacity(Duration time_left) const;
  absl::Status Push(Job& job, Duration time_left);
  // For a job that has already waited elsewhere. It is never refused.
  void PushFront(Job& job);
  // Returns null if the queue is empty.
  Job* Pop();

  // Reports how long a job took.
  void ObserveJobTime(Duration time);
  // An estimate of how long a new job would wait.
  Duration wait() const { return Duration(size_ * mean_nanoseconds_ / threads_); }

  const char* name() const { return name_; }
  int64_t size() const { return size_; }
  int64_t limit() const { return limit_; }

 private:
  const char* const name_;
  const int threads_;
  const int64_t limit_;
  std::atomic<int64_t> size_ = 0;  // of `jobs_`, for reading without the lock
  std::atomic<int64_t> mean_nanoseconds_ = 0;
  absl::Mutex mutex_;
  std::deque<Job*> jobs_ ABSL_GUARDED_BY(mutex_);
};

// A queue with threads of its own. A job needs a turn to start, and there are `computing` turns. A
// job that waits gives up its turn but keeps its thread, so the lane has threads for `waiting`
// more. It also has threads for some long jobs, whose turn has been taken from them.
//
// Thread-safe. The destructor waits for the jobs that are running.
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

  // Jobs that wait long for one lock form a line, so that they do not use up the threads. Only the
  // first in line waits on a thread. The others are parked, and each runs again when it is first.

  // Whether the first in the line for `lock` has already waited for a while.
  bool IsStuck(const void* lock);
  // Marks the line as stuck. Returns whether the caller is first in it, which it becomes if there
  // was no line.
  bool MarkStuck(const void* lock, bool is_first);
  // Puts a job that is not running at the end of the line. The error is retryable.
  absl::Status Park(const void* lock, Job& job);
  // The first in line calls this when it stops waiting, and the next one then runs.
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
  // Runs `job`, and then each job that inherits its turn.
  void Work(Job* job);
  // Returns the job that gets the turn next, if any. It does nothing if the turn has already ended.
  Job* EndTurn(Turn& turn) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Gives a parked job the next free turn.
  void Resume(Job& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  JobQueue queue_;
  absl::Mutex mutex_;
  int free_turns_ ABSL_GUARDED_BY(mutex_);
  int long_jobs_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<Turn*> turns_ ABSL_GUARDED_BY(mutex_);  // oldest first
  std::map<const void*, Line> lines_ ABSL_GUARDED_BY(mutex_);
  std::atomic<int64_t> parked_ = 0;
  ThreadPool pool_;
};

}  // namespace sparseops
