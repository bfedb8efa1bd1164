#pragma once

#include <span>
#include <string_view>

#include "kernels/core/broadcast_layout.h"
#include "kernels/core/tensor.h"

namespace sparseops {

// Proof that some shapes broadcast, by NumPy's rule, and the plan for walking them together.
class Broadcast {
 public:
  struct Operand {
    std::string_view name;
    const Shape* shape;
  };

  // Takes at most kMaxOperands. The error names two operands that disagree, and their shapes.
  static absl::StatusOr<Broadcast> Of(std::span<const Operand> operands);
  // One operand, which has `size` elements.
  static Broadcast Flat(int64_t size);

  const Shape& shape() const { return shape_; }
  const BroadcastLayout& layout() const { return layout_; }

 private:
  Broadcast(Shape shape, std::span<const Operand> operands);

  Shape shape_;
  BroadcastLayout layout_;
};

}  // namespace sparseops
