#include "client/cpp/internal/driver.h"

#include <grpcpp/alarm.h>

#include <algorithm>
#include <map>
#include <set>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "client/cpp/internal/call.h"

namespace sparseops::client {
namespace {

// Sleeping and waking would add much to a call that is shorter than this.
constexpr auto kQuickCall = std::chrono::microseconds(200);

// The background thread. There is one for the process, and it is never destroyed.
class Background {
 public:
  static Background& Get() {
    static auto* const background = new Background;
    return *background;
  }

  std::function<void()> Start(BackgroundCall work) {
    const uint64_t id = ++last_id_;
    Post([this, id, work = std::move(work), start = Clock::now()] {
      Advance(jobs_.try_emplace(id, id, work, queue_, start).first->second);
    });
    return [this, id] { Post([this, id] { Cancel(id); }); };
  }

  // The most recently used queue is the most likely to have a session to the right server.
  std::unique_ptr<Queue> AcquireQueue() {
    const absl::MutexLock lock(&spares_mutex_);
    if (spares_.empty()) return std::make_unique<Queue>();
    std::unique_ptr<Queue> queue = std::move(spares_.back());
    spares_.pop_back();
    return queue;
  }

  void ReleaseQueue(std::unique_ptr<Queue> queue) {
    queue->CloseStale();
    if (!queue->Drained()) {
      return Post(
          [this, queue = std::shared_ptr(std::move(queue))] { draining_.push_back(queue); });
    }
    const absl::MutexLock lock(&spares_mutex_);
    spares_.push_back(std::move(queue));
  }

 private:
  struct Job {
    Job(uint64_t id, BackgroundCall given, Queue& queue, Clock::time_point start)
        : id(id),
          work(std::move(given)),
          call(*work.cluster, *work.options, *work.plan, queue, start, this) {}

    uint64_t id;
    BackgroundCall work;
    Call call;
    Clock::time_point wake_time;
  };

  Background() { std::thread(&Background::Run, this).detach(); }

  // Has the background thread run `task`.
  void Post(std::function<void()> task) {
    absl::ReleasableMutexLock lock(&mutex_);
    tasks_.push_back(std::move(task));
    const bool wake = waiting_on_queue_ && !alarm_set_;
    alarm_set_ |= wake;
    lock.Release();
    if (wake) alarm_.Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), &alarm_tag_);
  }

  void Run() {
    for (Clock::time_point last_upkeep = Clock::now();;) {
      for (const auto& task : WaitForTasks()) task();
      const Clock::time_point now = Clock::now();
      while (!wake_times_.empty() && wake_times_.begin()->first <= now) {
        Advance(jobs_.at(wake_times_.begin()->second));
      }
      if (now - last_upkeep < kInterruptPeriod) continue;
      last_upkeep = now;
      DoUpkeep();
    }
  }

  // Waits for a task, an attempt or a wake time, and returns the tasks that have been posted.
  std::vector<std::function<void()>> WaitForTasks() {
    if (!jobs_.empty()) {
      const Seconds longest = SetWaitingOnQueue(true) ? kInterruptPeriod : Seconds(0);
      Attempt* const done =
          queue_.Next(std::min<Seconds>(wake_times_.begin()->first - Clock::now(), longest));
      SetWaitingOnQueue(false);
      Dispatch(done);
      const absl::MutexLock lock(&mutex_);
      return std::exchange(tasks_, {});
    }
    // An idle thread stays off the queue. There it would do the I/O of the callers' threads, which
    // would then have to be woken.
    const absl::MutexLock lock(&mutex_);
    mutex_.AwaitWithTimeout(absl::Condition(this, &Background::HasTasks),
                            absl::FromChrono(kInterruptPeriod));
    return std::exchange(tasks_, {});
  }

  bool HasTasks() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return !tasks_.empty(); }

  // Returns whether the thread may now wait, which it may not if a task is there already.
  bool SetWaitingOnQueue(bool waiting) {
    const absl::MutexLock lock(&mutex_);
    return waiting_on_queue_ = waiting && !HasTasks();
  }

  void DoUpkeep() {
    // By itself gRPC does the I/O of idle connections only every 5 seconds. It would take that long
    // to reconnect, or to notice that a server is stopping.
    Dispatch(queue_.Next(Seconds(0)));
    queue_.CloseStale();
    std::erase_if(draining_, [](const auto& queue) {
      queue->CloseStale();
      return queue->Drained();
    });
    const absl::MutexLock lock(&spares_mutex_);
    std::erase_if(spares_, [](const auto& queue) { return !queue->CloseStale(); });
  }

  void Dispatch(const Attempt* done) {
    if (done == &alarm_tag_) {
      const absl::MutexLock lock(&mutex_);
      alarm_set_ = false;
    } else if (done != nullptr) {
      Job& job = *static_cast<Job*>(done->owner);
      job.call.OnAttemptDone(done);
      Advance(job);
    }
  }

  void Cancel(uint64_t id) {
    const auto found = jobs_.find(id);
    if (found == jobs_.end()) return;
    found->second.call.Cancel();
    Advance(found->second);
  }

  void Advance(Job& job) {
    wake_times_.erase({job.wake_time, job.id});
    job.call.Advance();
    if (job.call.done()) return jobs_.extract(job.id).mapped().work.done();
    job.wake_time = job.call.wake_time();
    wake_times_.emplace(job.wake_time, job.id);
  }

  std::atomic<uint64_t> last_id_ = 0;

  absl::Mutex mutex_;
  std::vector<std::function<void()>> tasks_ ABSL_GUARDED_BY(mutex_);
  bool waiting_on_queue_ ABSL_GUARDED_BY(mutex_) = false;  // only the alarm can wake it there
  bool alarm_set_ ABSL_GUARDED_BY(mutex_) = false;
  grpc::Alarm alarm_;  // belongs to whoever set `alarm_set_`
  Attempt alarm_tag_;  // what comes back on the queue for the alarm

  // The idle queues of calls that ran on their callers' threads.
  absl::Mutex spares_mutex_;
  std::vector<std::unique_ptr<Queue>> spares_ ABSL_GUARDED_BY(spares_mutex_);

  // Only the background thread uses the rest.
  Queue queue_;
  std::map<uint64_t, Job> jobs_;
  std::set<std::pair<Clock::time_point, uint64_t>> wake_times_;  // with the id of each job
  std::vector<std::shared_ptr<Queue>> draining_;                 // they have abandoned attempts
};

}  // namespace

void RunOnThisThread(const Cluster& cluster, const ClientOptions& options, AnyPlan& plan) {
  if (plan.round() == nullptr) return;
  std::atomic<bool>& was_quick = cluster.was_quick(plan.round()->rpc);
  const Clock::time_point start = Clock::now();
  std::unique_ptr<Queue> queue = Background::Get().AcquireQueue();
  Call call(cluster, options, plan, *queue, start);
  Clock::time_point now = start;
  Clock::time_point next_check = start + kInterruptPeriod;
  for (call.Advance(); !call.done(); call.Advance()) {
    const Attempt* done = options.poll && was_quick ? queue->Poll(start + kQuickCall) : nullptr;
    if (done == nullptr) done = queue->Next(std::min(call.wake_time(), next_check) - Clock::now());
    now = Clock::now();
    if (done != nullptr) {
      call.OnAttemptDone(done);
    } else if (now >= next_check) {
      next_check = now + kInterruptPeriod;
      if (options.interrupted && options.interrupted()) call.Cancel();
    }
  }
  was_quick = now - start < kQuickCall;
  ReleaseQueue(std::move(queue));
}

std::function<void()> RunInBackground(BackgroundCall call) {
  return Background::Get().Start(std::move(call));
}

void StartBackground() { Background::Get(); }

void ReleaseQueue(std::unique_ptr<Queue> queue) {
  Background::Get().ReleaseQueue(std::move(queue));
}

}  // namespace sparseops::client
