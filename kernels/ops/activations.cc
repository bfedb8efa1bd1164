// Activations and their gradients.
#include "kernels/ops/map.h"
#include "kernels/ops/registry.h"

namespace sparseops {
namespace {

absl::Status CheckSlope(const OpCall& call, const Broadcast& broadcast) {
  const Shape& shape = call.Input("a").shape();
  if (broadcast.shape() == shape) return absl::OkStatus();
  return Invalid("b has shape ", call.Input("b").shape(), ", but must broadcast to a's ", shape);
}

// Makes the entry for an activation's gradient, whose inputs must have equal shapes.
template <typename Rule>
OpDef Gradient(MapOpSpec spec) {
  spec.output = "dx";
  spec.same_shapes = true;
  return MapOp<Rule>(std::move(spec));
}

}  // namespace

std::vector<OpDef> ActivationOps() {
  const AttributeSpec alpha = {"alpha", AttributeType::kFloat, 0.01};
  const AttributeSpec slope = {"alpha", AttributeType::kFloat, 0.01, Range::kNonNegative};
  constexpr std::string_view kLimits =
      "At a huge or infinite x it gives the limit, where PyTorch can give NaN.";
  return {
      MapOp<scalar::ReluRule>({.name = "relu", .summary = "max(x, 0).", .notes = "NaN stays NaN."}),
      Gradient<scalar::ReluGradRule>(
          {.name = "relu_grad",
           .summary = "The gradient of relu, given its input.",
           .inputs = {"dy", "x"},
           .notes = "0 where x is NaN, as in ONNX Runtime; PyTorch passes dy."}),
      MapOp<scalar::LeakyReluRule>({.name = "leaky_relu",
                                    .summary = "alpha * x where x is negative, and x elsewhere.",
                                    .constant = alpha}),
      Gradient<scalar::LeakyReluGradRule>(
          {.name = "leaky_relu_grad",
           .summary = "The gradient of leaky_relu, given its output.",
           .inputs = {"dy", "y"},
           .constant = slope,
           .notes = "A negative alpha is refused, since y no longer tells the sign of x."}),
      MapOp<scalar::PReluRule>({.name = "prelu",
                                .summary = "a * b where a is negative, and a elsewhere.",
                                .inputs = {"a", "b"},
                                .check = CheckSlope,
                                .notes = "b broadcasts to the shape of a, as in ONNX."}),
      MapOp<scalar::SigmoidRule>({.name = "sigmoid", .summary = "1 / (1 + exp(-x))."}),
      Gradient<scalar::SigmoidGradRule>({.name = "sigmoid_grad",
                                         .summary = "The gradient of sigmoid, given its output.",
                                         .inputs = {"dy", "y"}}),
      MapOp<scalar::TanhRule>({.name = "tanh", .summary = "The hyperbolic tangent of x."}),
      Gradient<scalar::TanhGradRule>({.name = "tanh_grad",
                                      .summary = "The gradient of tanh, given its output.",
                                      .inputs = {"dy", "y"}}),
      MapOp<scalar::GeluRule>(
          {.name = "gelu", .summary = "x times the standard normal CDF of x.", .notes = kLimits}),
      Gradient<scalar::GeluGradRule>({.name = "gelu_grad",
                                      .summary = "The gradient of gelu, given its input.",
                                      .inputs = {"dy", "x"},
                                      .notes = kLimits}),
      MapOp<scalar::FastGeluRule>(
          {.name = "fast_gelu", .summary = "The tanh approximation of gelu.", .notes = kLimits}),
      Gradient<scalar::FastGeluGradRule>({.name = "fast_gelu_grad",
                                          .summary = "The gradient of fast_gelu, given its input.",
                                          .inputs = {"dy", "x"},
                                          .notes = kLimits}),
  };
}

}  // namespace sparseops
