// How code deep inside a call reaches the server's admission control.
#pragma once

#include <cstdint>

#include "kernels/core/status.h"

namespace sparseops {

// The call that this thread is running. Outside of one, the static functions do nothing.
class CallScope {
 public:
  // Admits memory that the call is about to allocate, until its reply has been sent.
  static absl::Status Charge(int64_t bytes);
  // From here on the call only waits, as for a disk, so another may have its turn on the CPU.
  static void BeginWaiting();
  // Whether `bytes` that were just refused would fit once the other calls in flight have ended.
  static bool OthersHold(int64_t bytes);

  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;

 protected:
  CallScope();
  ~CallScope();

 private:
  virtual absl::Status OnCharge(int64_t bytes) = 0;
  virtual void OnWaiting() = 0;
  virtual int64_t HeldByOthers() const = 0;
};

// Marks a refusal as one that the same call may not meet a moment later. `Within` keeps the mark.
absl::Status Momentary(absl::Status status);
bool IsMomentary(const absl::Status& status);

}  // namespace sparseops
