#include "kernels/base/memory.h"

#include <sys/mman.h>

#include <algorithm>

#include "kernels/base/call_scope.h"
#include "kernels/base/memory_meter.h"

namespace sparseops {

absl::Status MemoryBudget::Reserve(int64_t bytes) {
  int64_t used = used_;
  do {
    if (bytes > limit_ - used) {
      const absl::Status status = absl::ResourceExhaustedError(Cat(
          "needs ", bytes, " more bytes, but ", used, " of ", limit_, " are in use (", flag_, ")"));
      return CallScope::OthersHold(*this, bytes - (limit_ - used)) ? Retryable(status) : status;
    }
  } while (!used_.compare_exchange_weak(used, used + bytes));
  return absl::OkStatus();
}

absl::StatusOr<Memory> MapPages(int64_t bytes, MemoryBudget& budget) {
  constexpr size_t kHugePage = 2 << 20;
  RETURN_IF_ERROR(MemoryMeter::Admit(0));  // gives back what the call has freed
  RETURN_IF_ERROR(budget.Reserve(bytes));
  // The slack, which is never touched, lets the block start on a huge page.
  const size_t alignment = static_cast<size_t>(bytes) >= kHugePage ? kHugePage : 1;
  const size_t mapped = bytes + alignment;
  void* pages = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    budget.Release(bytes);
    return absl::ResourceExhaustedError(Cat("the system refused ", bytes, " bytes of memory"));
  }
  void* start = pages;
  size_t space = mapped;
  std::align(alignment, bytes, start, space);
  if (alignment == kHugePage) madvise(start, bytes, MADV_HUGEPAGE);
  return Memory(start, [pages, mapped, bytes, &budget](void* /*start*/) {
    munmap(pages, mapped);
    budget.Release(bytes);
  });
}

}  // namespace sparseops
