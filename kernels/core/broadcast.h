#pragma once

#include <span>
#include <string_view>

#include "kernels/core/broadcast_layout.h"
#include "kernels/core/tensor.h"

namespace sparseops {

// Shapes that have been checked to broadcast by NumPy's rule, with the shape of the result and the
// layout for iterating over them together. It is an immutable value that borrows nothing.
class Broadcast {
 public:
  struct Operand {
    std::string_view name;
    const Shape* shape;
  };

  // Takes at most kMaxOperands operands. An error names two operands that disagree, and their
  // shapes.
  static absl::StatusOr<Broadcast> Of(std::span<const Operand> operands);
  // Returns the broadcast of a single operand with `size` elements.
  static Broadcast Flat(int64_t size);

  const Shape& shape() const { return shape_; }
  const BroadcastLayout& layout() const { return layout_; }

 private:
  Broadcast(Shape shape, std::span<const Operand> operands);

  Shape shape_;
  BroadcastLayout layout_;
};

}  // namespace sparseops
