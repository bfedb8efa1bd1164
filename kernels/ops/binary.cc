// Element-wise ops on several inputs that broadcast.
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

// Refuses an integer divisor that contains a zero.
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
  const Shape position = PositionOf(b, zero);
  return Invalid("b", b.rank() == 0 ? "" : ToString(position), " = 0: integer division by zero");
}

absl::Status CheckMod(const OpCall& call, const Broadcast& broadcast) {
  const DType dtype = call.Input("a").dtype();
  if (kFloatTypes.contains(dtype) && call.attributes().Has("fmod") &&
      !call.attributes().Bool("fmod")) {
    return Invalid("fmod = false needs integers, but a has dtype ", dtype);
  }
  return CheckDivisor(call, broadcast);
}

absl::Status CheckPairs(const OpCall& call, const Broadcast& /*broadcast*/) {
  for (std::string_view name : {"a", "b"}) {
    const Shape& shape = call.Input(name).shape();
    if (shape.empty() || shape.back() != 2) {
      return Invalid(name, " has shape ", shape, ", but its last dim must be 2 (real, imaginary)");
    }
  }
  return absl::OkStatus();
}

// Makes the entry for a rule whose inputs are a and b.
template <typename Rule>
OpDef Binary(MapOpSpec spec) {
  spec.inputs = {"a", "b"};
  return MapOp<Rule>(std::move(spec));
}

}  // namespace

std::vector<OpDef> BinaryOps() {
  const AttributeSpec alpha = {"alpha", AttributeType::kNumber, int64_t{1}};
  constexpr std::string_view kPairs =
      "The last dim is (real, imaginary), and the others broadcast.";
  return {
      Binary<scalar::AddRule>(
          {.name = "add",
           .summary = "a + alpha * b.",
           .constant = alpha,
           .notes = "Integers wrap, and need an integer alpha. On bool it is logical or. Unlike "
                    "PyTorch, mixed dtypes are refused."}),
      Binary<scalar::SubRule>({.name = "sub",
                               .summary = "a - alpha * b.",
                               .constant = alpha,
                               .notes = "Integers wrap, and need an integer alpha.",
                               .dtype_advice = SubtractionAdvice}),
      Binary<scalar::MulRule>({.name = "mul",
                               .summary = "a * b.",
                               .notes = "Integers wrap. On bool it is logical and."}),
      Binary<scalar::DivRule>(
          {.name = "div",
           .summary = "a / b.",
           .check = CheckDivisor,
           .notes = "Integers truncate toward zero, as in ONNX. An integer divisor of 0 is an "
                    "error, and the lowest integer divided by -1 wraps to itself."}),
      Binary<scalar::ModRule>(
          {.name = "mod",
           .summary = "The remainder of a / b, as ONNX's Mod gives it.",
           .constant =
               AttributeSpec{.name = "fmod", .type = AttributeType::kBool, .optional = true},
           .check = CheckMod,
           .notes = "With `fmod` the result has the sign of a, as in C, and otherwise that of b. "
                    "Floats have only the first form, so for them it is the default. An integer "
                    "divisor of 0 is an error, and the lowest integer modulo -1 is 0. Floats are "
                    "exact even where a / b overflows and PyTorch gives NaN."}),
      Binary<scalar::PowRule>(
          {.name = "pow",
           .summary = "a to the power b.",
           .typing = Typing::kExponent,
           .notes =
               "b may have another dtype; the result has a's. Integer powers are exact and wrap. A "
               "negative integer exponent gives 0, unless a is 1 or -1, as in PyTorch. An integer "
               "to a float power is computed in float64 and converted as by cast."}),
      Binary<scalar::MinimumRule>(
          {.name = "min", .summary = "The smaller of a and b.", .notes = "NaN if either is NaN."}),
      Binary<scalar::MaximumRule>(
          {.name = "max", .summary = "The larger of a and b.", .notes = "NaN if either is NaN."}),
      Binary<scalar::EqualRule>({.name = "equal", .summary = "Whether a == b."}),
      Binary<scalar::LessRule>({.name = "less", .summary = "Whether a < b."}),
      Binary<scalar::LessOrEqualRule>({.name = "less_or_equal", .summary = "Whether a <= b."}),
      Binary<scalar::GreaterRule>({.name = "greater", .summary = "Whether a > b."}),
      Binary<scalar::GreaterOrEqualRule>(
          {.name = "greater_or_equal", .summary = "Whether a >= b."}),
      Binary<scalar::AndRule>({.name = "logical_and", .summary = "Whether both a and b are true."}),
      Binary<scalar::OrRule>({.name = "logical_or", .summary = "Whether a or b is true."}),
      Binary<scalar::XorRule>(
          {.name = "logical_xor", .summary = "Whether exactly one of a and b is true."}),
      Binary<scalar::ComplexMulRule>({.name = "complex_mul",
                                      .summary = "The complex product of a and b.",
                                      .check = CheckPairs,
                                      .notes = kPairs}),
      Binary<scalar::ComplexMulConjRule>(
          {.name = "complex_mul_conj",
           .summary = "The complex product of a and the conjugate of b.",
           .check = CheckPairs,
           .notes = kPairs}),
      MapOp<scalar::WhereRule>({.name = "where",
                                .summary = "a where condition is true, and b elsewhere.",
                                .inputs = {"condition", "a", "b"},
                                .typing = Typing::kCondition}),
  };
}

}  // namespace sparseops
