// Replaces operator new, so that MemoryMeter sees what a call's containers allocate. The memory
// still comes from malloc.
#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <new>

#include "kernels/base/memory_meter.h"

namespace {

using sparseops::MemoryMeter;

template <typename Allocate>
void* New(size_t size, Allocate allocate) {
  const auto bytes = static_cast<int64_t>(std::min<size_t>(size, INT64_MAX));
  if (bytes > MemoryMeter::kBatchBytes) [[unlikely]]
    MemoryMeter::Require(bytes);
  void* const data = allocate();
  if (data == nullptr) throw std::bad_alloc();
  MemoryMeter::Count(bytes);
  return data;
}

void* NewOrNull(size_t size) {
  try {
    return ::operator new(size);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void Delete(void* data, size_t size) {
  MemoryMeter::Count(-static_cast<int64_t>(size));
  std::free(data);
}

void Delete(void* data) { Delete(data, malloc_usable_size(data)); }

}  // namespace

// Every form must be defined here. One that was left out would come from mimalloc, unmetered.
void* operator new(size_t size) {
  return New(size, [=] { return std::malloc(size); });
}
void* operator new(size_t size, std::align_val_t alignment) {
  return New(size, [=] { return memalign(static_cast<size_t>(alignment), size); });
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return NewOrNull(size); }
void* operator new[](size_t size) { return ::operator new(size); }
void* operator new[](size_t size, std::align_val_t alignment) {
  return ::operator new(size, alignment);
}
void* operator new[](size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return NewOrNull(size);
}

void operator delete(void* data) noexcept { Delete(data); }
void operator delete(void* data, size_t size) noexcept { Delete(data, size); }
void operator delete(void* data, std::align_val_t /*alignment*/) noexcept { Delete(data); }
void operator delete(void* data, size_t size, std::align_val_t /*alignment*/) noexcept {
  Delete(data, size);
}
void operator delete[](void* data) noexcept { Delete(data); }
void operator delete[](void* data, size_t size) noexcept { Delete(data, size); }
void operator delete[](void* data, std::align_val_t /*alignment*/) noexcept { Delete(data); }
void operator delete[](void* data, size_t size, std::align_val_t /*alignment*/) noexcept {
  Delete(data, size);
}
