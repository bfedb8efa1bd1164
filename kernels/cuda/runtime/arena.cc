#include "kernels/cuda/runtime/arena.h"

#include <algorithm>
#include <bit>

namespace sparseops::cuda {
namespace {

constexpr int64_t kAlignment = 256;
constexpr int64_t kSmallestBlock = 2 << 20;  // the driver allocates in units of this size

}  // namespace

absl::StatusOr<void*> Arena::Allocate(int64_t bytes) {
  if (bytes == 0) return nullptr;
  auto block = std::ranges::find_if(blocks_, [&](const Block& candidate) {
    return exact_ ? candidate.used == 0 && candidate.size == bytes
                  : candidate.size - candidate.used >= bytes;
  });
  if (block == blocks_.end()) {
    // Rounding the size up lets the block serve later calls of a similar size.
    const auto rounded_up = static_cast<int64_t>(
        std::bit_ceil<uint64_t>(std::max(bytes, std::min(kSmallestBlock, max_kept_bytes_ / 4))));
    int64_t size = rounded_up <= max_kept_bytes_ ? rounded_up : bytes;
    absl::StatusOr<Memory> memory = context_.Allocate(size);
    if (absl::IsResourceExhausted(memory.status()) && size > bytes) {
      size = bytes;
      memory = context_.Allocate(size);
    }
    RETURN_IF_ERROR(memory.status());
    block = blocks_.insert(std::ranges::upper_bound(blocks_, size, {}, &Block::size),
                           {*std::move(memory), size, 0});
  }
  void* piece = static_cast<std::byte*>(block->memory.get()) + block->used;
  block->used += (bytes + kAlignment - 1) / kAlignment * kAlignment;
  return piece;
}

void Arena::Rewind() {
  for (Block& block : blocks_) block.used = 0;
}

void Arena::TrimTo(int64_t bytes) {
  // Large blocks are kept first, since they can also do the work of small ones.
  for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block) {
    if (block->size <= bytes) {
      bytes -= block->size;
    } else if (block->used == 0) {
      block->memory.reset();
    }
  }
  std::erase_if(blocks_, [](const Block& block) { return block.memory == nullptr; });
}

}  // namespace sparseops::cuda
