// How code deep inside a call learns that it should stop, or start again on another thread.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "kernels/base/status.h"

namespace sparseops {

// One run of a call. The server derives from this class, and all other code uses its static
// functions, which act on the current thread's scope. Outside a scope nothing is ever interrupted.
//
// The scope is kept per thread on purpose, and is not an argument. Shared code such as ParallelFor
// and the table locks checks it, so a new op obeys deadlines even if its author never thinks of
// them.
//
// A run is interrupted when nobody wants its result any more, or so that it can start again
// elsewhere. From then on every check returns the same error, which the call passes up like any
// other.
//
// A brief run is one on a network thread. It starts again elsewhere as soon as it would wait, or
// would do more than a few milliseconds of work.
//
// A scope is made and destroyed on one thread. Workers that help that thread may check it too.
class WorkScope {
 public:
  // More bytes than a brief run may touch. Pass it to Check before work of unknown size, or before
  // a wait that cannot be tried first.
  static constexpr int64_t kLong = int64_t{1} << 40;

  // Returns an error if the run is interrupted. Call it before work that touches about `bytes` of
  // memory, and now and then during long work.
  static absl::Status Check(int64_t bytes = 0);
  // The same, for a loop that cannot return an error. Its caller must then look at status().
  static bool ShouldStop() { return !Check().ok(); }
  // The error that an earlier check has found, if any.
  static absl::Status status();
  // A check before work that others will see. The run is never started again after it.
  static absl::Status BeginEffects(int64_t bytes = 0);
  // Marks the call as one that may compute for any length of time, so that a stopping server
  // interrupts it early.
  static void MarkOpenEnded();

  // Call this before each short wait for `lock`. `stuck` means that an earlier wait has timed out.
  static absl::Status BeforeWait(const void* lock, bool stuck);
  // Call this once the wait for `lock` has succeeded.
  static void Acquired(const void* lock);
  // Says that from here on the call only waits, as for a disk, so another call may use the CPU.
  static void BeginWaiting();

  static bool IsBrief();
  // Whether the call will start again, in which case this run should not be counted in metrics.
  static bool WillRestart();
  // Runs `task` now, or on another thread if this run is brief.
  static void RunAside(std::function<void()> task);

  // Puts this thread in `scope` until it is destroyed. This is how a worker helps a call.
  class Enter {
   public:
    explicit Enter(WorkScope* scope);
    Enter(const Enter&) = delete;
    ~Enter();

   private:
    WorkScope* const outer_;
  };
  // Takes this thread out of its scope, for work that must not be left half done.
  struct Uninterruptible : Enter {
    Uninterruptible() : Enter(nullptr) {}
  };
  static WorkScope* Current();

  WorkScope(const WorkScope&) = delete;
  WorkScope& operator=(const WorkScope&) = delete;

 protected:
  using Clock = std::chrono::steady_clock;

  explicit WorkScope(bool brief) : brief_(brief) {}
  ~WorkScope() = default;

  // The error that makes the call start again. No client sees it.
  static absl::Status Restart();
  bool has_effects() const { return has_effects_; }
  bool open_ended() const { return open_ended_; }

 private:
  // Returns an error if the result is no longer wanted. Workers call it too.
  virtual absl::Status CheckWanted(Clock::time_point now) const = 0;
  // These are called by BeforeWait, Acquired and BeginWaiting. A brief run never reaches OnWait.
  virtual absl::Status OnWait(const void* /*lock*/, bool /*stuck*/) { return absl::OkStatus(); }
  virtual void OnAcquired(const void* /*lock*/) {}
  virtual void OnBeginWaiting() {}
  // Runs `task` on another thread. Only a brief run is asked to.
  virtual void Schedule(std::function<void()> task) { std::exchange(task, nullptr)(); }

  // Adds `bytes` to the work done, and returns whether that is too much for a brief run.
  bool IsTooLong(int64_t bytes, Clock::time_point now);
  // Interrupts the run unless `reason` is OK, and returns the first reason that was given.
  absl::Status Interrupt(const absl::Status& reason);

  const bool brief_;
  const std::thread::id thread_ = std::this_thread::get_id();
  bool has_effects_ = false;
  bool open_ended_ = false;

  // Only the scope's own thread uses these.
  int64_t bytes_ = 0;
  std::optional<Clock::time_point> first_check_;
  std::optional<std::chrono::nanoseconds> cpu_limit_;

  absl::Mutex mutex_;
  std::atomic<bool> interrupted_ = false;  // lets a check skip the lock while all is well
  absl::Status reason_ ABSL_GUARDED_BY(mutex_);
  const Enter entered_{this};
};

}  // namespace sparseops
