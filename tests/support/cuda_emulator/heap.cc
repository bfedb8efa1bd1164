#include "tests/support/cuda_emulator/heap.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "tests/support/cuda_emulator/faults.h"

namespace sparseops::emulator {
namespace {

// cudaMalloc promises no more alignment than this, so allocations start that far into a page.
constexpr size_t kAlignment = 256;

size_t Footprint(size_t bytes) {
  const size_t page = getpagesize();
  return (kAlignment + bytes + 2 * page - 1) / page * page;
}

void* Pointer(uintptr_t address) { return reinterpret_cast<void*>(address); }

}  // namespace

Heap::Heap() {
  void* range =
      mmap(nullptr, kRangeBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  Enforce(range != MAP_FAILED, "the system refused the heap's addresses");
  base_ = next_ = reinterpret_cast<uintptr_t>(range);
}

void* Heap::Allocate(size_t bytes) {
  const size_t footprint = Footprint(bytes);
  Enforce(InRange(next_ + footprint), "the heap has used up its addresses");
  void* data = Pointer(next_ + kAlignment);
  mprotect(Pointer(next_), footprint, PROT_READ | PROT_WRITE);
  __asan_poison_memory_region(Pointer(next_), footprint);
  __asan_unpoison_memory_region(data, bytes);
  std::memset(data, 0xff, bytes);
  live_[next_ + kAlignment] = bytes;
  live_bytes_ += bytes;
  next_ += footprint;
  return data;
}

void Heap::Free(void* data) {
  const auto allocation = live_.extract(reinterpret_cast<uintptr_t>(data));
  Enforce(!allocation.empty(), "freed memory that is not allocated");
  const size_t bytes = allocation.mapped();
  live_bytes_ -= bytes;
  __asan_poison_memory_region(data, bytes);
  madvise(Pointer(allocation.key() - kAlignment), Footprint(bytes), MADV_DONTNEED);
}

bool Heap::Holds(const void* data, size_t bytes) const {
  const auto address = reinterpret_cast<uintptr_t>(data);
  auto allocation = live_.upper_bound(address);
  if (allocation == live_.begin()) return false;
  --allocation;
  return address + bytes <= allocation->first + allocation->second;
}

void Heap::Open() const { Protect(PROT_READ | PROT_WRITE); }
void Heap::Close() const { Protect(PROT_NONE); }

void Heap::Protect(int protection) const {
  Enforce(mprotect(Pointer(base_), next_ - base_, protection) == 0, "mprotect failed");
}

// Never destroyed, since a static object may free memory at exit.
Heap& DeviceHeap() {
  static Heap* const heap = new Heap;
  return *heap;
}

Heap& PinnedHeap() {
  static Heap* const heap = new Heap;
  return *heap;
}

}  // namespace sparseops::emulator
