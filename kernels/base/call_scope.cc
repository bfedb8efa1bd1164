#include "kernels/base/call_scope.h"

namespace sparseops {
namespace {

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

}  // namespace sparseops
