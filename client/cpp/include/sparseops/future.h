// The result of a call of AsyncClient.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "client/cpp/internal/process.h"
#include "sparseops/types.h"

namespace sparseops::client {

// What a Future has whatever its type.
class Completion {
 public:
  void Complete();
  bool Wait(Timeout timeout);
  void OnComplete(std::function<void()> callback);
  bool complete() const { return complete_; }

 private:
  std::mutex mutex_;
  std::condition_variable completed_;
  std::atomic<bool> complete_ = false;
  std::vector<std::function<void()>> callbacks_;
};

// Thread-safe. Copies share the result, and the call goes on when the last is destroyed.
template <typename T>
class Future {
 public:
  bool Ready() const { return Wait(std::chrono::seconds(0)); }
  // Returns whether it is ready. It will be by the call's own timeout.
  bool Wait(Timeout timeout = std::nullopt) const { return state_->Wait(timeout); }

  // Waits for the result.
  absl::StatusOr<T> Get() const {
    Wait();
    if (!state_->complete()) return CheckNotForked();
    return state_->result;
  }

  // Calls `callback` now if the result is there, and otherwise on the background thread, where it
  // holds up every other asynchronous call. It may start calls, but must not wait for a future.
  void OnReady(std::function<void(absl::StatusOr<T>)> callback) const {
    state_->OnComplete(
        [future = *this, callback = std::move(callback)] { callback(future.Get()); });
  }

  // Unless it ends first, the call ends with CANCELLED. A change may be applied all the same.
  void Cancel() const {
    if (!Ready()) cancel_();
  }

  // Empty unless the call is a change.
  const std::string& request_id() const { return state_->request_id; }

 private:
  template <template <typename> class Result>
  friend class Calls;

  struct State : Completion {
    absl::StatusOr<T> result;
    std::string request_id;
  };

  Future() = default;

  std::shared_ptr<State> state_ = std::make_shared<State>();
  std::function<void()> cancel_;
};

}  // namespace sparseops::client
