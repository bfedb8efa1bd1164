#include "client/cpp/internal/process.h"

#include <pthread.h>

#include <atomic>
#include <cstdlib>

#include "absl/synchronization/mutex.h"

namespace sparseops::client {
namespace {

std::atomic<bool> set_up = false;
bool forked = false;
[[maybe_unused]] const int kAtFork = pthread_atfork(nullptr, nullptr, [] { forked = set_up; });

}  // namespace

void SetUpProcess() {
  if (set_up.exchange(true)) return;
  // Debian builds Abseil with this debugging aid on, and gRPC takes dozens of locks in a call.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // glibc returns large blocks to the system, so every large message would page-fault afresh.
  // Freeing one block raises its thresholds to that size.
  void* volatile block = std::malloc(16 << 20);
  std::free(block);
}

bool Forked() { return forked; }

absl::Status CheckNotForked() {
  if (!forked) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this process was made by fork after its parent had connected, so it cannot make calls; "
      "start it with spawn instead, or fork before the first connect");
}

}  // namespace sparseops::client
