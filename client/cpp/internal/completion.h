#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "sparseops/types.h"

namespace sparseops::client {

// The state that the copies of a Future share with the background thread, apart from the result.
// It is thread-safe, and lives until the call has ended and the last copy is gone.
class Completion {
 public:
  // Wakes the waiting threads, and runs the callbacks. Store the result first.
  void Complete();
  bool complete() const { return complete_; }

  // These two do not wait in a forked child, where the call will never complete.
  bool Wait(Timeout timeout);
  void OnComplete(std::function<void()> callback);

  // These are set before the future is handed out.
  std::string request_id;
  std::function<void()> cancel;

 private:
  absl::Mutex mutex_;
  std::atomic<bool> complete_ = false;  // is set under the mutex, and may be read without it
  std::vector<std::function<void()>> callbacks_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sparseops::client
