#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cuda/runtime/context.h"

namespace sparseops::cuda {

// Device memory handed out in pieces and taken back all at once. Its blocks are kept for the next
// call, because cudaMalloc is slow and cudaFree waits for every stream.
class Arena {
 public:
  // With `exact`, each piece is a block of its own and none is kept.
  Arena(Context& context, int64_t max_kept_bytes, bool exact)
      : context_(context), max_kept_bytes_(exact ? 0 : max_kept_bytes), exact_(exact) {}

  // Aligned to 256 bytes. Null for no bytes.
  absl::StatusOr<void*> Allocate(int64_t bytes);
  // Takes back every piece.
  void Rewind();

  // These free blocks that hold no piece. No work in flight may still be using them.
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
