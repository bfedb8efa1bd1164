// PyTorch's row-wise quantization of embedding tables.
#include <algorithm>

#include "kernels/ops/axis.h"
#include "kernels/ops/cast.h"
#include "kernels/ops/registry.h"

namespace sparseops {
namespace {

// Checks the attribute `bits` and the rank of x, and returns the attribute.
absl::StatusOr<int> ReadBits(const OpCall& call) {
  if (call.Input("x").rank() == 0) return Invalid("x has shape [], but needs at least one dim");
  const int64_t bits = call.attributes().Int("bits");
  if (bits != 8 && bits != 4) return Invalid("bits = ", bits, ", but must be 8 or 4");
  return static_cast<int>(bits);
}

Shape WithLastDim(Shape shape, int64_t dim) {
  shape.back() = dim;
  return shape;
}

int64_t CountRows(const Tensor& x) { return ViewAlong(x.shape(), x.rank() - 1).outer; }

// If the kernel flagged a row that it could not encode, returns an error that names the first one
// and the reason.
absl::Status CheckFit(Stream& stream, const Tensor& x, const Tensor& flags, int bits) {
  ASSIGN_OR_RETURN(const Tensor unfit, stream.ToHost(flags));
  const auto* const first = static_cast<const uint8_t*>(unfit.data());
  const int64_t row = std::find(first, first + unfit.size(), 1) - first;
  if (row == unfit.size()) return absl::OkStatus();

  ASSIGN_OR_RETURN(const Tensor on_host, stream.ToHost(x));
  const int64_t dim = x.shape().back();
  const auto values = on_host.span<const float>().subspan(row * dim, dim);
  const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  if (bad != values.end()) {
    return Invalid("row ", row, " of x has ", *bad, " in column ", bad - values.begin(),
                   ", but must be finite");
  }
  const auto [low, high] = std::ranges::minmax(values);
  return Invalid("row ", row, " of x spans [", low, ", ", high, "], which does not fit a ",
                 bits == 8 ? DType::kFloat32 : DType::kFloat16, " scale and bias");
}

absl::StatusOr<Tensors> Quantize(OpCall& call) {
  ASSIGN_OR_RETURN(const int bits, ReadBits(call));
  const Tensor& input = call.Input("x");
  const QuantizedLayout layout = {bits, input.shape().back()};
  if (layout.dim % layout.codes_per_byte() != 0) {
    return Invalid("x has shape ", input.shape(), ", but 4 bits need an even last dim, not ",
                   layout.dim);
  }
  Stream& stream = call.stream();
  ASSIGN_OR_RETURN(const Tensor y,
                   call.NewOutput(DType::kUInt8, WithLastDim(input.shape(), layout.row_bytes())));
  ASSIGN_OR_RETURN(const Tensor x, Cast(stream, input, DType::kFloat32));
  ASSIGN_OR_RETURN(const Tensor unfit, stream.Allocate(DType::kUInt8, {CountRows(x)}));
  RETURN_IF_ERROR(stream.Quantize({.layout = layout,
                                   .rows = CountRows(x),
                                   .values = x.span<float>().data(),
                                   .packed = y.span<uint8_t>().data(),
                                   .unfit = unfit.span<uint8_t>().data()}));
  RETURN_IF_ERROR(CheckFit(stream, x, unfit, bits));
  return Tensors{y};
}

absl::StatusOr<Tensors> Dequantize(OpCall& call) {
  ASSIGN_OR_RETURN(const int bits, ReadBits(call));
  const Shape& shape = call.Input("x").shape();
  QuantizedLayout layout = {bits, 0};
  if (shape.back() < layout.row_bytes()) {
    return Invalid("x has shape ", shape, ", but the scale and bias of a row take ",
                   layout.row_bytes(), " bytes");
  }
  layout.dim = (shape.back() - layout.row_bytes()) * layout.codes_per_byte();
  ASSIGN_OR_RETURN(const Tensor y, call.NewOutput(DType::kFloat32, WithLastDim(shape, layout.dim)));
  ASSIGN_OR_RETURN(const Tensor x, call.OnDevice("x"));
  RETURN_IF_ERROR(call.stream().Dequantize({.layout = layout,
                                            .rows = CountRows(x),
                                            .packed = x.span<uint8_t>().data(),
                                            .values = y.span<float>().data()}));
  return Tensors{y};
}

}  // namespace

std::vector<OpDef> QuantizeOps() {
  const AttributeSpec bits = {"bits", AttributeType::kInt, int64_t{8}};
  return {
      {.name = "quantize_rowwise",
       .summary = "Packs each row, along the last axis, into 8-bit or 4-bit codes, a scale and a "
                  "bias.",
       .inputs = {{"x", {DType::kFloat16, DType::kBFloat16, DType::kFloat32}}},
       .attributes = {bits},
       .outputs = {"y"},
       .run = Quantize,
       .notes =
           "The bytes are those of PyTorch's `embedding_bag_byte_prepack` and "
           "`embedding_bag_4bit_prepack`, except that a bias of zero may differ in sign when a "
           "row holds both zeros. Four bits need an even width. Unlike in PyTorch, a row with "
           "NaN or infinity, or whose scale or bias would overflow, is an error."},
      {.name = "dequantize_rowwise",
       .summary = "Unpacks the rows of `quantize_rowwise` to float32.",
       .inputs = {{"x", {DType::kUInt8}}},
       .attributes = {bits},
       .outputs = {"y"},
       .run = Dequantize},
  };
}

}  // namespace sparseops
