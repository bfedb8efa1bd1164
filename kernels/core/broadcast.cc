#include "kernels/core/broadcast.h"

#include <algorithm>

namespace sparseops {
namespace {

static_assert(BroadcastLayout::kMaxAxes >= kMaxRank);

// Returns a dim, counting from the last one. Dims beyond the shape's rank are 1.
int64_t DimFromEnd(const Shape& shape, size_t axis) {
  return axis < shape.size() ? shape[shape.size() - 1 - axis] : 1;
}

}  // namespace

absl::StatusOr<Broadcast> Broadcast::Of(std::span<const Operand> operands) {
  size_t rank = 0;
  for (const Operand& operand : operands) rank = std::max(rank, operand.shape->size());
  Shape shape(rank, 1);
  for (size_t axis = 0; axis < rank; ++axis) {
    int64_t& dim = shape[rank - 1 - axis];
    const Operand* source = nullptr;
    for (const Operand& operand : operands) {
      const int64_t own = DimFromEnd(*operand.shape, axis);
      if (own == 1 || own == dim) continue;
      if (source != nullptr) {
        return Invalid(source->name, " has shape ", *source->shape, " and ", operand.name,
                       " has shape ", *operand.shape, ", which do not broadcast: ", dim,
                       " against ", own, " on axis -", axis + 1);
      }
      dim = own;
      source = &operand;
    }
  }
  RETURN_IF_ERROR(ByteSize(DType::kUInt8, shape).status());
  return Broadcast(std::move(shape), operands);
}

Broadcast Broadcast::Flat(int64_t size) {
  const Shape shape = {size};
  const Operand operand = {"", &shape};
  return {shape, {&operand, 1}};
}

Broadcast::Broadcast(Shape shape, std::span<const Operand> operands) : shape_(std::move(shape)) {
  unsigned previous = 0;
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    const int64_t dim = DimFromEnd(shape_, axis);
    if (dim == 1) continue;
    unsigned spanning = 0;  // a bit for each operand that has this dim
    for (size_t i = 0; i < operands.size(); ++i) {
      if (DimFromEnd(*operands[i].shape, axis) == 1) continue;
      spanning |= 1u << i;
    }
    const bool merges = spanning == previous;
    if (!merges) layout_.dims[layout_.rank++] = 1;
    layout_.dims[layout_.rank - 1] *= dim;
    layout_.size *= dim;
    for (size_t i = 0; i < operands.size(); ++i) {
      if ((spanning >> i & 1) == 0) continue;
      if (!merges) layout_.strides[i][layout_.rank - 1] = layout_.sizes[i];
      layout_.sizes[i] *= dim;
    }
    previous = spanning;
  }
  if (layout_.rank == 0) layout_.dims[layout_.rank++] = 1;
}

}  // namespace sparseops
