#include "kernels/base/call_scope.h"

namespace sparseops {
namespace {

constexpr char kMomentary[] = "sparseops/momentary";

thread_local CallScope* current = nullptr;

}  // namespace

CallScope::CallScope() { current = this; }
CallScope::~CallScope() { current = nullptr; }

void CallScope::BeginWaiting() {
  if (current != nullptr) current->OnWaiting();
}

bool CallScope::OthersHold(const MemoryBudget& budget, int64_t bytes) {
  return current != nullptr && bytes <= current->HeldByOthers(budget);
}

absl::Status Momentary(absl::Status status) {
  status.SetPayload(kMomentary, {});
  return status;
}

bool IsMomentary(const absl::Status& status) { return status.GetPayload(kMomentary).has_value(); }

}  // namespace sparseops
