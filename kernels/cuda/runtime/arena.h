#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cuda/runtime/context.h"

namespace sparseops::cuda {

// A bump allocator for device memory: it hands out pieces, and takes them all back at once. It
// keeps its blocks for the next call, because cudaMalloc is slow and cudaFree waits for every
// stream.
//
// It is used by one thread at a time, and the context must outlive it.
class Arena {
 public:
  // With `exact`, each piece is a block of its own, and no block is kept.
  Arena(Context& context, int64_t max_kept_bytes, bool exact)
      : context_(context), max_kept_bytes_(exact ? 0 : max_kept_bytes), exact_(exact) {}

  // Returns a piece that is aligned to 256 bytes, or null if `bytes` is 0.
  absl::StatusOr<void*> Allocate(int64_t bytes);
  // Takes back every piece.
  void Rewind();

  // These free blocks that hold no piece: Trim those beyond `max_kept_bytes`, and FreeUnused all of
  // them. No enqueued work may still be using those blocks.
  void Trim() { TrimTo(max_kept_bytes_); }
  void FreeUnused() { TrimTo(0); }

 private:
  struct Block {
    Memory memory;
    int64_t size;
    int64_t used;
  };

  void TrimTo(int64_t bytes);

  Context& context_;
  const int64_t max_kept_bytes_;
  const bool exact_;
  std::vector<Block> blocks_;  // smallest first
};

}  // namespace sparseops::cuda
