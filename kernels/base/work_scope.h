// How code deep inside a call learns that it should stop, or continue on another thread.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "kernels/base/status.h"

namespace sparseops {

// One run of a call, on the thread that makes this. Outside of one, nothing is ever interrupted.
//
// A run is interrupted when nobody wants its result any more, or so that it can start again
// elsewhere. From then on every check gives the same error, which the call passes up like any
// other.
//
// A brief run is one on a network thread. It starts again elsewhere as soon as it would wait, or
// would do more than a few milliseconds of work.
class WorkScope {
 public:
  // More than a brief run may do: work of unknown size, or a wait that cannot be tried first.
  static constexpr int64_t kLong = int64_t{1} << 40;

  // Comes before work that touches about `bytes` of memory, and now and then during long work.
  static absl::Status Check(int64_t bytes = 0);
  // The same, for a loop that can only break off. Its caller must then ask for status().
  static bool ShouldStop() { return !Check().ok(); }
  // What an earlier check has found.
  static absl::Status status();
  // A check before work that others will see. The run is never started again after it.
  static absl::Status BeginEffects(int64_t bytes = 0);
  // Marks the call as one that may compute for any time, so a stopping server soon ends it.
  static void MarkOpenEnded();

  // Comes before each short wait for `lock`. `stuck` says that there has been one already.
  static absl::Status BeforeWait(const void* lock, bool stuck);
  static void Acquired(const void* lock);

  static bool IsBrief();
  // Whether the call will start again, so that this run should not be counted.
  static bool WillRestart();
  // Runs `task` now, or on another thread if this run is brief.
  static void RunAside(std::function<void()> task);

  // Puts this thread in a scope while it lives. That lets a worker help a call.
  class Enter {
   public:
    explicit Enter(WorkScope* scope);
    Enter(const Enter&) = delete;
    ~Enter();

   private:
    WorkScope* const outer_;
  };
  // For work that must not be left half done.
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
  // An error if the result is no longer wanted. Workers call it too.
  virtual absl::Status CheckWanted(Clock::time_point now) const = 0;
  // Not for brief runs.
  virtual absl::Status OnWait(const void* /*lock*/, bool /*stuck*/) { return absl::OkStatus(); }
  virtual void OnAcquired(const void* /*lock*/) {}
  // Only for brief runs.
  virtual void Schedule(std::function<void()> task) { std::exchange(task, nullptr)(); }

  bool Outgrows(int64_t bytes, Clock::time_point now);
  absl::Status Interrupt(const absl::Status& reason);

  const bool brief_;
  const std::thread::id thread_ = std::this_thread::get_id();
  bool has_effects_ = false;
  bool open_ended_ = false;

  int64_t bytes_ = 0;
  std::optional<Clock::time_point> first_check_;
  std::optional<std::chrono::nanoseconds> cpu_limit_;

  std::mutex mutex_;
  std::atomic<bool> interrupted_ = false;
  absl::Status reason_;  // constant once `interrupted_` is set
  const Enter entered_{this};
};

}  // namespace sparseops
