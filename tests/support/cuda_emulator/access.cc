// The .cu files call AddressSanitizer before each memory access, and the linker sends those calls
// here first. A kernel that follows a host pointer would work in this process, but not on a GPU.
#include "tests/support/cuda_emulator/faults.h"
#include "tests/support/cuda_emulator/fiber.h"
#include "tests/support/cuda_emulator/heap.h"

// NOLINTBEGIN(readability-identifier-naming): the linker chooses the names.
extern "C" char __executable_start[], _end[];

namespace sparseops::emulator {
namespace {

using Check = void (*)(uintptr_t address, size_t size);

[[gnu::noinline]] void CheckMemory(uintptr_t address, size_t size, Check sanitize) {
  static const Heap& device = DeviceHeap();
  // The program's image holds a kernel's parameters, constants and shared memory.
  const bool in_image = address >= reinterpret_cast<uintptr_t>(__executable_start) &&
                        address < reinterpret_cast<uintptr_t>(_end);
  if (!in_image && !device.InRange(address)) {
    Enforce(!IsOnFiberStack(reinterpret_cast<uintptr_t>(__builtin_frame_address(0))),
            "a kernel touched memory that is not on the device");
  }
  sanitize(address, size);
}

// Most accesses are to what would be registers on a GPU, and those go unchecked.
inline void CheckAccess(uintptr_t address, size_t size, Check sanitize) {
  if (!IsOnFiberStack(address)) CheckMemory(address, size, sanitize);
}

}  // namespace
}  // namespace sparseops::emulator

// The default holds back 256 MiB of freed memory, which a test of the server would take for a leak.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "quarantine_size_mb=16:malloc_context_size=8";
}

// The second argument is a size for `loadN` and `storeN`, and ignored by the others.
#define SPARSEOPS_WRAP(access)                                               \
  extern "C" void __real___asan_##access(uintptr_t address, size_t size);    \
  extern "C" void __wrap___asan_##access(uintptr_t address, size_t size) {   \
    sparseops::emulator::CheckAccess(address, size, __real___asan_##access); \
  }
#define SPARSEOPS_WRAP_BOTH(size) SPARSEOPS_WRAP(load##size) SPARSEOPS_WRAP(store##size)

SPARSEOPS_WRAP_BOTH(1)
SPARSEOPS_WRAP_BOTH(2)
SPARSEOPS_WRAP_BOTH(4)
SPARSEOPS_WRAP_BOTH(8)
SPARSEOPS_WRAP_BOTH(16)
SPARSEOPS_WRAP_BOTH(N)
// NOLINTEND(readability-identifier-naming)
