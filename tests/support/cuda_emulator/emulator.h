// Controls the CUDA emulator, which runs the real .cu files on the host. docs/testing.md lists what
// it checks. A mistake that CUDA would let pass unnoticed aborts the program. The functions here
// are thread-safe, and their state is process-wide.
#pragma once

#include <cstdint>

namespace sparseops::emulator {

// The failures that a test can inject. To inject one into another process, create a file with the
// name given below in the folder that CUDA_EMULATOR_FAULTS names.
enum class Fault : uint8_t {
  kNoDriver,     // no_driver
  kOldDriver,    // old_driver
  kNoGpu,        // no_gpu
  kOldGpu,       // old_gpu
  kOutOfMemory,  // out_of_memory: an allocation fails
  kLaunch,       // launch: a launch is refused
  kSticky,       // sticky: a kernel faults when it runs, and every later call fails
  kHold,         // hold: a kernel launched now does not start until this is off again
};

// Lets the next `skipped` operations that the fault applies to succeed, and makes all later ones
// fail until the fault is cleared.
void Inject(Fault fault, int skipped = 0);
void Clear(Fault fault);
// Clears every fault and brings a lost device back.
void Reset();

struct Counters {
  int64_t launches;
  int64_t copies;
  int64_t allocations;
  int64_t live_bytes;    // on the device or pinned
  int64_t live_handles;  // streams and events
  int64_t held_waits;    // threads that now wait for a held kernel
};

Counters Count();

}  // namespace sparseops::emulator
