// How code deep inside a call reaches the server's admission control.
#pragma once

#include <cstdint>

namespace sparseops {

class MemoryBudget;

// The call that this thread is running. Outside of one, the static functions do nothing.
class CallScope {
 public:
  // From here on the call only waits, as for a disk, so another may have its turn on the CPU.
  static void BeginWaiting();
  // Whether the other calls in flight hold at least `bytes` of `budget`.
  static bool OthersHold(const MemoryBudget& budget, int64_t bytes);

  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;

 protected:
  CallScope();
  ~CallScope();

 private:
  virtual void OnWaiting() = 0;
  virtual int64_t HeldByOthers(const MemoryBudget& budget) const = 0;
};

}  // namespace sparseops
