#include "client/cpp/internal/process.h"

#include <pthread.h>

#include <atomic>
#include <cstdlib>

#include "absl/synchronization/mutex.h"
#include "sparseops/client.h"

namespace sparseops::client {
namespace {

std::atomic<bool> grpc_in_use = false;
bool forked = false;
[[maybe_unused]] const int kAtFork = pthread_atfork(nullptr, nullptr, [] { forked = grpc_in_use; });

}  // namespace

void TuneProcess() {
  // Debian builds Abseil with this debugging aid on, and gRPC takes dozens of locks in each call.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // glibc returns large blocks to the system, so every large message would cause page faults
  // afresh. Freeing one block raises its thresholds to that block's size.
  void* volatile block = std::malloc(16 << 20);
  std::free(block);
}

void NoteGrpcInUse() { grpc_in_use = true; }

bool Forked() { return forked; }

absl::Status CheckNotForked() {
  if (!forked) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this process was made by fork after its parent had connected, so it cannot make calls; "
      "start it with spawn instead, or fork before the first connect");
}

}  // namespace sparseops::client
