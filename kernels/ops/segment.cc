// Reductions over runs of consecutive rows.
#include "kernels/ops/cast.h"
#include "kernels/ops/pool.h"
#include "kernels/ops/registry.h"

namespace sparseops {
namespace {

absl::StatusOr<Tensors> SegmentSumCsr(OpCall& call) {
  const DType dtype = call.Input("values").dtype();
  ASSIGN_OR_RETURN(const Tensor csr_seg, call.OnHost("csr_seg"));
  ASSIGN_OR_RETURN(
      const Offsets offsets,
      Offsets::FromScaledBoundaries("csr_seg", csr_seg, call.attributes().Int("batch_size"),
                                    {"values", call.Input("values").size()}));
  const Bags segments = offsets.bags();
  RETURN_IF_ERROR(call.Admit(dtype, {segments.size()}));

  ASSIGN_OR_RETURN(const Tensor values, call.OnDevice("values"));
  ASSIGN_OR_RETURN(Tensor sums, call.stream().Allocate(Widen(dtype), {segments.size()}));
  const RowList all = RowList::Consecutive(RowsOf(values.Reshaped({values.size()})), values.size());
  const PoolJob job = {.rows = all.Slice(segments.origin(), segments.total()),
                       .bags = segments,
                       .dtype = dtype,
                       .dim = 1,
                       .out = RowsOf(sums)};
  RETURN_IF_ERROR(PoolRows(call.stream(), {&job, 1}));
  ASSIGN_OR_RETURN(sums, Cast(call.stream(), sums, dtype));
  return Tensors{sums};
}

}  // namespace

std::vector<OpDef> SegmentOps() {
  return {{
      .name = "segment_sum_csr",
      .summary = "Sums `values[csr_seg[s] * batch_size : csr_seg[s + 1] * batch_size]` for each s.",
      .inputs = {{"csr_seg", kIndexTypes}, {"values", kFloatTypes | kIndexTypes}},
      .attributes = {{.name = "batch_size",
                      .type = AttributeType::kInt,
                      .range = Range::kNonNegative}},
      .outputs = {"sums"},
      .run = SegmentSumCsr,
      .notes = "`values` is read flat, and integer sums wrap. Unlike in FBGEMM, boundaries are "
               "checked and 16-bit floats are summed in float32.",
  }};
}

}  // namespace sparseops
