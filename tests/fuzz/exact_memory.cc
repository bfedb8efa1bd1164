// Takes the place of the allocators that hide faults from AddressSanitizer: one pads its blocks and
// reuses the large ones, and the other maps its own pages.
#include <cstdlib>
#include <cstring>

#include "kernels/base/memory.h"
#include "kernels/core/tensor.h"
#include "tests/fuzz/wrap.h"

namespace sparseops {

WRAP(absl::StatusOr<Tensor>, ExactTensor, (DType dtype, Shape shape),
     "_ZN9sparseops6Tensor8AllocateENS_5DTypeENS_5ShapeE") {
  ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(dtype, shape));
  void* data = nullptr;
  if (posix_memalign(&data, 64, bytes) != 0) return absl::ResourceExhaustedError("out of memory");
  return Tensor(dtype, std::move(shape), Memory(data, std::free));
}

WRAP(absl::StatusOr<Memory>, ExactPages, (int64_t bytes, MemoryBudget& budget),
     "_ZN9sparseops8MapPagesElRNS_12MemoryBudgetE") {
  RETURN_IF_ERROR(budget.Reserve(bytes));
  const Memory reserved(nullptr, [bytes, &budget](void* /*none*/) { budget.Release(bytes); });
  ASSIGN_OR_RETURN(const Tensor block, ExactTensor(DType::kUInt8, {bytes}));
  std::memset(block.data(), 0, bytes);
  return Memory(block.data(), [block, reserved](void* /*data*/) {});
}

}  // namespace sparseops
