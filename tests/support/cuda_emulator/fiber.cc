// Built without sanitizers. The compiler's own jumps are used because swapcontext makes a system
// call, and a test switches millions of times.
#include "tests/support/cuda_emulator/fiber.h"

#include <ucontext.h>

namespace sparseops::emulator {

alignas(64) std::byte stacks[kMaxFibers][kStackBytes];

namespace {

using Jump = void* [5];

struct Fiber {
  bool started;
  Jump resume;
};

Fiber fibers[kMaxFibers];
Fiber* current;
Jump scheduler;

[[gnu::noinline]] void JumpTo(Jump target) { __builtin_longjmp(target, 1); }

[[gnu::noinline]] void Start(int fiber, void (*body)()) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[fiber];
  // Staggered, or the tops of all stacks would compete for the same cache lines.
  context.uc_stack.ss_size = kStackBytes - fiber % 64 * 1088;
  makecontext(&context, body, 0);
  fibers[fiber].started = true;
  setcontext(&context);
}

}  // namespace

void Resume(int fiber, void (*body)()) {
  current = &fibers[fiber];
  if (__builtin_setjmp(scheduler) != 0) return;
  if (!current->started) Start(fiber, body);
  JumpTo(current->resume);
}

void Yield() {
  if (__builtin_setjmp(current->resume) == 0) JumpTo(scheduler);
}

}  // namespace sparseops::emulator
