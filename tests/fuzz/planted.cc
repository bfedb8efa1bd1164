// Commits the fault that its argument names, to show that a sanitized build reports it.
#include <thread>

#include "absl/synchronization/mutex.h"
#include "kernels/base/memory.h"
#include "kernels/core/tensor.h"

namespace sparseops {
namespace {

// Two threads write under a reader lock. They take turns by a relaxed count, which orders nothing.
void Race() {
  absl::Mutex mutex;
  volatile int value = 0;
  std::atomic<int> writes = 0;
  const auto wait_for = [&](int count) {
    while (writes.load(std::memory_order_relaxed) < count) std::this_thread::yield();
  };
  const auto write = [&](int turn) {
    wait_for(turn);
    mutex.ReaderLock();
    value = turn;
    mutex.ReaderUnlock();
    writes.fetch_add(1, std::memory_order_relaxed);
    wait_for(2);
  };
  const std::jthread first(write, 0), second(write, 1);
}

void Commit(std::string_view fault) {
  MemoryBudget budget(100, "");
  const auto past_end = [](void* block) { static_cast<volatile char*>(block)[100] = 0; };
  if (fault == "rows") past_end(MapPages(100, budget)->get());
  if (fault == "tensor") past_end(Tensor::Allocate(DType::kUInt8, {100})->data());
  if (fault == "integer") budget.Release(INT64_MAX + budget.limit());
  if (fault == "leak") std::jthread([] { new Tensor(*Tensor::Allocate(DType::kUInt8, {100})); });
  if (fault == "race") Race();
}

}  // namespace
}  // namespace sparseops

int main(int /*argc*/, char** argv) { sparseops::Commit(argv[1]); }
