#include "kernels/core/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "absl/strings/str_join.h"
#include "kernels/base/large_blocks.h"
#include "kernels/base/memory_meter.h"

namespace sparseops {

std::string ToString(const Shape& shape) { return Cat("[", absl::StrJoin(shape, ", "), "]"); }

absl::StatusOr<int64_t> ByteSize(DType dtype, const Shape& shape) {
  // This is low enough that widening the elements and adding up sizes cannot overflow.
  constexpr int64_t kMaxElements = int64_t{1} << 56;
  if (shape.size() > kMaxRank) {
    return Invalid("a shape has ", shape.size(), " dims; the limit is ", kMaxRank);
  }
  int64_t elements = 1;
  bool empty = false;
  for (int64_t dim : shape) {
    if (dim < 0) return Invalid("shape ", shape, " has a negative dim");
    empty |= dim == 0;
    if (__builtin_mul_overflow(elements, std::max<int64_t>(dim, 1), &elements) ||
        elements > kMaxElements) {
      return Invalid("shape ", shape, " has too many elements");
    }
  }
  return empty ? 0 : elements * SizeOf(dtype);
}

absl::StatusOr<Tensor> Tensor::Allocate(DType dtype, Shape shape) {
  constexpr int64_t kAlignment = 64;
  ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(dtype, shape));
  if (bytes >= kLargeBlockBytes) {
    ASSIGN_OR_RETURN(Memory block, AllocateLargeBlock(bytes));
    return Tensor(dtype, std::move(shape), std::move(block));
  }
  // Aligning by hand keeps to malloc's fast path, which reuses freed blocks.
  const int64_t padded = bytes + kAlignment;
  RETURN_IF_ERROR(MemoryMeter::Reserve(padded));
  size_t space = padded;
  void* data = std::malloc(space);
  if (data == nullptr) {
    return absl::ResourceExhaustedError(Cat("out of memory for a tensor of ", bytes, " bytes"));
  }
  MemoryMeter::Count(padded);
  const std::shared_ptr<void> owner(data, [padded](void* block) {
    std::free(block);
    MemoryMeter::Count(-padded);
  });
  return Tensor(dtype, std::move(shape), {owner, std::align(kAlignment, bytes, data, space)});
}

Shape PositionOf(const Tensor& tensor, int64_t index) {
  Shape position(tensor.rank());
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    position[axis] = index / tensor.size(axis + 1) % tensor.dim(axis);
  }
  return position;
}

absl::Status CheckRank(std::string_view name, const Tensor& tensor, int rank) {
  if (tensor.rank() == rank) return absl::OkStatus();
  return Invalid(name, " has shape ", tensor.shape(), ", but must be ", rank, "-D");
}

absl::Status CheckShape(std::string_view name, const Tensor& tensor, const Shape& shape) {
  if (tensor.shape() == shape) return absl::OkStatus();
  return Invalid(name, " has shape ", tensor.shape(), ", but must be ", shape);
}

absl::Status CheckDType(std::string_view name, const Tensor& tensor, DTypeSet dtypes) {
  if (dtypes.contains(tensor.dtype())) return absl::OkStatus();
  return Invalid(name, " has dtype ", tensor.dtype(), "; supported: ", dtypes);
}

absl::StatusOr<Tensor> AsInt64(std::string_view name, const Tensor& tensor) {
  RETURN_IF_ERROR(CheckDType(name, tensor, kIndexTypes));
  if (tensor.dtype() == DType::kInt64) return tensor;
  ASSIGN_OR_RETURN(Tensor wide, Tensor::Allocate(DType::kInt64, tensor.shape()));
  std::ranges::copy(tensor.span<const int32_t>(), wide.span<int64_t>().begin());
  return wide;
}

absl::Status CheckFinite(std::string_view name, const Tensor& tensor) {
  const auto values = tensor.span<const float>();
  // Adding 1 to an exponent of all ones carries into the sign bit. This loop has no branch, so it
  // vectorises.
  uint32_t carries = 0;
  for (float value : values) carries |= (CopyBits<uint32_t>(value) & 0x7f800000) + 0x800000;
  if (carries >> 31 == 0) return absl::OkStatus();

  const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  return Invalid(name, PositionOf(tensor, bad - values.begin()), " = ", *bad, " is not finite");
}

}  // namespace sparseops
