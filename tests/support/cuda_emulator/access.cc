// The .cu files call AddressSanitizer before each memory access, and the linker sends those calls
// here first. A kernel that follows a host pointer would work in this process, but not on a GPU.
#include "tests/support/cuda_emulator/faults.h"
#include "tests/support/cuda_emulator/fiber.h"
#include "tests/support/cuda_emulator/heap.h"

// NOLINTBEGIN(readability-identifier-naming): the linker chooses the names.
extern "C" char __executable_start[], _end[];

namespace sparseops::emulator {
namespace {

void CheckAccess(uintptr_t address) {
  // The program's image holds a kernel's stack, parameters, constants and shared memory.
  const bool in_image = address >= reinterpret_cast<uintptr_t>(__executable_start) &&
                        address < reinterpret_cast<uintptr_t>(_end);
  if (in_image || !IsOnFiberStack(reinterpret_cast<uintptr_t>(__builtin_frame_address(0)))) return;
  Enforce(DeviceHeap().InRange(address), "a kernel touched memory that is not on the device");
}

}  // namespace
}  // namespace sparseops::emulator

// The second argument is a size for `loadN` and `storeN`, and ignored by the others.
#define SPARSEOPS_WRAP(access)                                             \
  extern "C" void __real___asan_##access(uintptr_t address, size_t size);  \
  extern "C" void __wrap___asan_##access(uintptr_t address, size_t size) { \
    sparseops::emulator::CheckAccess(address);                             \
    __real___asan_##access(address, size);                                 \
  }
#define SPARSEOPS_WRAP_BOTH(size) SPARSEOPS_WRAP(load##size) SPARSEOPS_WRAP(store##size)

SPARSEOPS_WRAP_BOTH(1)
SPARSEOPS_WRAP_BOTH(2)
SPARSEOPS_WRAP_BOTH(4)
SPARSEOPS_WRAP_BOTH(8)
SPARSEOPS_WRAP_BOTH(16)
SPARSEOPS_WRAP_BOTH(N)
// NOLINTEND(readability-identifier-naming)
