// Commits the fault that its argument names, to show that a sanitized build reports it.
#include <thread>

#include "absl/synchronization/mutex.h"
#include "kernels/core/memory.h"
#include "kernels/core/tensor.h"

namespace sparseops {
namespace {

// Two threads write under a lock that they share.
void Race() {
  absl::Mutex mutex;
  volatile int value = 0;
  std::atomic<bool> done = false;
  const auto write_as_reader = [&] {
    while (!done) {
      const absl::ReaderMutexLock lock(&mutex);
      value = 1;
    }
  };
  const std::jthread first(write_as_reader), second(write_as_reader);
  absl::SleepFor(absl::Milliseconds(500));
  done = true;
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
