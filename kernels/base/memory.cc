#include "kernels/base/memory.h"

#include <sys/mman.h>

#include <algorithm>

#include "kernels/base/memory_meter.h"
#include "kernels/base/numbers.h"

namespace sparseops {
namespace {

// The payload of a retryable refusal: how many bytes could stay lent with the reservation granted.
constexpr char kSpareBytes[] = "sparseops/spare-bytes";

}  // namespace

absl::Status MemoryBudget::Reserve(int64_t bytes) {
  int64_t used = used_;
  do {
    if (bytes > limit_ - used) {
      absl::Status status = absl::ResourceExhaustedError(Cat(
          "needs ", bytes, " more bytes, but ", used, " of ", limit_, " are in use (", flag_, ")"));
      const int64_t spare = lent_ - (bytes - (limit_ - used));
      if (spare < 0) return status;
      status.SetPayload(kSpareBytes, absl::Cord(Cat(spare)));
      return Retryable(status);
    }
  } while (!used_.compare_exchange_weak(used, used + bytes));
  return absl::OkStatus();
}

bool MemoryBudget::Lend(int64_t bytes) {
  lent_ += bytes;  // first, so that no other thread takes these bytes for a table's
  if (Reserve(bytes).ok()) return true;
  lent_ -= bytes;
  return false;
}

void MemoryBudget::TakeBack(int64_t bytes) {
  Release(bytes);
  lent_ -= bytes;
}

bool MemoryBudget::WouldRefuseAgain(const absl::Status& status, int64_t bytes) {
  const auto spare = status.GetPayload(kSpareBytes);
  return spare && ToNumber<int64_t>(std::string(*spare)) < bytes;
}

absl::StatusOr<Memory> MapPages(int64_t bytes, MemoryBudget& budget) {
  constexpr size_t kHugePage = 2 << 20;
  RETURN_IF_ERROR(MemoryMeter::Reserve(0));  // returns what the call has freed to the budget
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
