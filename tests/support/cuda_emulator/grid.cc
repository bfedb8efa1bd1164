#include "tests/support/cuda_emulator/grid.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>
#include <vector>

#include "tests/support/cuda_emulator/faults.h"
#include "tests/support/cuda_emulator/fiber.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace sparseops::emulator {
namespace {

constexpr int kLanes = 32;

enum class State : uint8_t { kReady, kExchanging, kAtBarrier, kDone };

struct Thread {
  State state;
  // These describe the shuffle that the thread is waiting in.
  unsigned mask;
  int source;
  uint64_t sent;
  uint64_t received;
};

Thread threads[kMaxFibers];
Kernel running;
alignas(16) std::byte running_parameters[kMaxParameterBytes];
std::minstd_rand order_source;

void Suspend(State state) {
  threads[threadIdx.x].state = state;
  Yield();
}

void ThreadBody() {
  for (;;) {
    running.call(running.function, running_parameters);
    Suspend(State::kDone);
  }
}

template <typename T>
std::vector<T> Shuffled(T count) {
  std::vector<T> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), order_source);
  return order;
}

// Completes the exchange under `mask` if every lane of it that has not exited has arrived.
bool TryExchange(Thread* warp, unsigned mask) {
  for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
    const Thread& lane = warp[std::countr_zero(rest)];
    const bool arrived = lane.state == State::kExchanging && lane.mask == mask;
    if (!arrived && lane.state != State::kDone) return false;
  }
  for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
    Thread& lane = warp[std::countr_zero(rest)];
    if (lane.state == State::kDone) continue;
    const bool defined = (mask >> lane.source & 1) != 0 && warp[lane.source].state != State::kDone;
    lane.received = defined ? warp[lane.source].sent : ~uint64_t{0};
    lane.state = State::kReady;
  }
  return true;
}

// Runs a warp as far as it can go without the others.
void RunWarp(int first, const std::vector<int>& lanes) {
  Thread* warp = threads + first;
  for (bool moved = true; moved;) {
    for (const int lane : lanes) {
      if (warp[lane].state != State::kReady) continue;
      threadIdx.x = first + lane;
      Resume(first + lane, ThreadBody);
    }
    moved = false;
    for (const int lane : lanes) {
      if (warp[lane].state == State::kExchanging) moved |= TryExchange(warp, warp[lane].mask);
    }
  }
}

void RunBlock(std::vector<int>& warps, std::vector<int>& lanes) {
  const int count = static_cast<int>(warps.size()) * kLanes;
  for (int i = 0; i < count; ++i) {
    threads[i].state = i < static_cast<int>(blockDim.x) ? State::kReady : State::kDone;
  }
  for (bool at_barrier = true; at_barrier;) {
    std::shuffle(warps.begin(), warps.end(), order_source);
    std::shuffle(lanes.begin(), lanes.end(), order_source);
    for (const int warp : warps) RunWarp(warp * kLanes, lanes);
    at_barrier = false;
    for (int i = 0; i < count; ++i) {
      Enforce(threads[i].state != State::kExchanging,
              "a shuffle waits for a lane that never comes");
      if (threads[i].state == State::kDone) continue;
      threads[i].state = State::kReady;
      at_barrier = true;
    }
  }
}

}  // namespace

uint64_t Exchange(unsigned mask, uint64_t bits, int source) {
  Enforce((mask >> threadIdx.x % kLanes & 1) != 0, "a lane is missing from its own shuffle's mask");
  Thread& thread = threads[threadIdx.x];
  thread.mask = mask;
  thread.source = source;
  thread.sent = bits;
  Suspend(State::kExchanging);
  return thread.received;
}

void RunGrid(const Kernel& kernel, const void* parameters, dim3 grid, dim3 block) {
  running = kernel;
  std::memcpy(running_parameters, parameters, kernel.parameter_bytes);
  gridDim = grid;
  blockDim = block;
  threadIdx = dim3(0, 0, 0);
  std::vector<int> warps = Shuffled<int>((block.x + kLanes - 1) / kLanes);
  std::vector<int> lanes = Shuffled(kLanes);
  for (const uint64_t index : Shuffled(uint64_t{grid.x} * grid.y * grid.z)) {
    blockIdx = dim3(index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y);
    RunBlock(warps, lanes);
  }
}

}  // namespace sparseops::emulator

void __syncthreads() {  // NOLINT(readability-identifier-naming)
  sparseops::emulator::Suspend(sparseops::emulator::State::kAtBarrier);
}
