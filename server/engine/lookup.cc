#include "server/engine/lookup.h"

#include <algorithm>

namespace sparseops {
namespace {

// Fills in the columns of the features whose tables are on `stream`.
absl::Status PoolOn(Stream& stream, const CheckedBatch& batch, Missing missing,
                    const Streams& streams, const Tensors& outputs) {
  std::vector<Records> found;
  std::vector<PoolJob> jobs;
  found.reserve(batch.parts().size());
  jobs.reserve(batch.parts().size());
  for (const CheckedBatch::Part& part : batch.parts()) {
    const Table& table = *part.table;
    if (&streams.On(table.device()) != &stream) continue;
    absl::StatusOr<Records> records = table.Find(stream, part.keys_name, part.bags.keys(), missing);
    RETURN_IF_ERROR(InTable(table, records.status()));
    const RowList rows = found.emplace_back(*std::move(records)).list;
    jobs.push_back(
        part.bags.Forward(rows, DType::kFloat32, table.spec().dim, part.Columns(outputs)));
  }
  return PoolRows(stream, jobs);
}

}  // namespace

absl::StatusOr<Tensors> PoolBatch(const LookupRequest& request, std::span<const TablePtr> tables,
                                  const Streams& streams, OutputBudget& budget) {
  ASSIGN_OR_RETURN(
      const CheckedBatch batch,
      CheckedBatch::Check(request.batch, tables, streams, CheckedBatch::Keys::kCheckedLater));
  const auto on_gpu = std::ranges::count_if(batch.parts(), [&](const CheckedBatch::Part& part) {
    return streams.IsGpu(part.table->device());
  });
  Stream& first = on_gpu > 0 ? *streams.gpu() : streams.cpu();
  Tensors outputs;
  for (const Shape& shape : batch.output_shapes()) {
    RETURN_IF_ERROR(budget.Admit(DType::kFloat32, shape));
    ASSIGN_OR_RETURN(outputs.emplace_back(), first.Allocate(DType::kFloat32, shape));
  }
  RETURN_IF_ERROR(PoolOn(first, batch, request.missing, streams, outputs));
  if (on_gpu == 0 || on_gpu == std::ssize(batch.parts())) return outputs;

  // With tables on both devices, the CPU fills the gaps that the GPU left.
  for (Tensor& output : outputs) {
    ASSIGN_OR_RETURN(output, streams.ToHost(output));
  }
  RETURN_IF_ERROR(PoolOn(streams.cpu(), batch, request.missing, streams, outputs));
  return outputs;
}

}  // namespace sparseops
