#include "kernels/base/large_blocks.h"

#include <gtest/gtest.h>

#include <vector>

#include "tests/support/tensors.h"

namespace sparseops {
namespace {

// A new block from the system is zeroed, so finding a written byte shows that a block was reused.
char& Mark(const Memory& block) { return *static_cast<char*>(block.get()); }

TEST(LargeBlocksTest, FreedBlocksAreUsedAgainUpToTheLimit) {
  constexpr int64_t kSpares = kSpareBlockBytes / kLargeBlockBytes;
  std::vector<Memory> blocks(2 * kSpares);
  for (Memory& block : blocks) {
    block = Must(AllocateLargeBlock(kLargeBlockBytes));
    Mark(block) = 1;
  }
  for (Memory& block : blocks) block.reset();

  const Memory larger = Must(AllocateLargeBlock(kLargeBlockBytes + 1));
  EXPECT_EQ(Mark(larger), 0);
  int64_t reused = 0;
  for (Memory& block : blocks) {
    block = Must(AllocateLargeBlock(kLargeBlockBytes));
    reused += Mark(block);
  }
  EXPECT_EQ(reused, kSpares);
}

}  // namespace
}  // namespace sparseops
