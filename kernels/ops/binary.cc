// Element-wise ops on two inputs that broadcast.
#include <algorithm>

#include "kernels/ops/map.h"
#include "kernels/ops/registry.h"

namespace sparseops {
namespace {

std::string_view SubtractionAdvice(std::span<const DType> dtypes) {
  const auto bools = std::ranges::count(dtypes, DType::kBool);
  if (bools == 2) return "to subtract two bool tensors, use logical_xor";
  return bools == 1 ? "to invert a bool tensor, use logical_not" : "";
}

absl::Status CheckDivisor(const OpCall& call, const Broadcast& broadcast) {
  if (!kIntegerTypes.contains(call.Input("b").dtype()) || broadcast.layout().size == 0) {
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Tensor b, call.OnHost("b"));
  const int64_t zero = VisitDType(b.dtype(), [&]<typename T>(T) -> int64_t {
    if constexpr (std::is_integral_v<T>) {
      const auto values = b.span<const T>();
      return std::find(values.begin(), values.end(), 0) - values.begin();
    }
    return b.size();
  });
  if (zero == b.size()) return absl::OkStatus();
  Shape position(b.rank());
  for (int axis = 0; axis < b.rank(); ++axis) {
    position[axis] = zero / b.size(axis + 1) % b.dim(axis);
  }
  return Invalid("b", b.rank() == 0 ? "" : ToString(position), " = 0: integer division by zero");
}

}  // namespace

std::vector<OpDef> BinaryOps() {
  const std::vector<std::string_view> ab = {"a", "b"};
  const AttributeSpec alpha = {"alpha", AttributeType::kNumber, int64_t{1}};
  return {
      MapOp<scalar::AddRule>(
          {.name = "add",
           .summary = "a + alpha * b.",
           .inputs = ab,
           .constant = alpha,
           .notes = "Integers wrap, and need an integer alpha. On bool it is logical or. Unlike "
                    "PyTorch, mixed dtypes are refused."}),
      MapOp<scalar::SubRule>({.name = "sub",
                              .summary = "a - alpha * b.",
                              .inputs = ab,
                              .constant = alpha,
                              .notes = "Integers wrap, and need an integer alpha.",
                              .dtype_advice = SubtractionAdvice}),
      MapOp<scalar::MulRule>({.name = "mul",
                              .summary = "a * b.",
                              .inputs = ab,
                              .notes = "Integers wrap. On bool it is logical and."}),
      MapOp<scalar::DivRule>(
          {.name = "div",
           .summary = "a / b.",
           .inputs = ab,
           .check = CheckDivisor,
           .notes = "Integers truncate toward zero, as in ONNX. An integer divisor of 0 is an "
                    "error, and the lowest integer divided by -1 wraps to itself."}),
  };
}

}  // namespace sparseops
