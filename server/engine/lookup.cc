#include "server/engine/lookup.h"

#include <algorithm>

#include "kernels/ops/cast.h"

namespace sparseops {
namespace {

constexpr size_t kFeaturesAhead = 3;

// Fills in the columns of the features whose tables are on `stream`.
absl::Status PoolOn(Stream& stream, const CheckedBatch& batch, Missing missing,
                    const Streams& streams, const Tensors& outputs) {
  std::vector<Records> found;
  std::vector<PoolJob> jobs;
  int64_t stand_in_bytes = 0;
  found.reserve(batch.parts().size());
  jobs.reserve(batch.parts().size());
  const auto prefetch = [parts = batch.parts()](size_t f) {
    if (f < parts.size()) parts[f].table->Prefetch(parts[f].bags.keys());
  };
  for (size_t f = 0; f < kFeaturesAhead; ++f) prefetch(f);
  for (size_t ahead = kFeaturesAhead; const CheckedBatch::Part& part : batch.parts()) {
    prefetch(ahead++);
    const Table& table = *part.table;
    if (&streams.On(table.device()) != &stream) continue;
    absl::StatusOr<Records> records = table.Find(stream, part.keys_name, part.bags.keys(), missing);
    RETURN_IF_ERROR(InTable(table, records.status()));
    table.counters().lookups += records->list.size();
    if (records->missing > 0) {
      table.counters().misses += records->missing;
      stand_in_bytes += records->scratch.bytes();
      RETURN_IF_ERROR(table.AdmitInitialRecords(0, stand_in_bytes));
    }
    const RowList rows = records->list;
    if (!records->addresses.empty()) found.push_back(*std::move(records));
    jobs.push_back(
        part.bags.Forward(rows, DType::kFloat32, table.layout().dim, part.Columns(outputs)));
    SetRowFormat(jobs.back(), table.layout().format);
  }
  return PoolRows(stream, jobs);
}

bool FitsRoom(const LookupRequest& request, std::span<const Shape> shapes) {
  return request.room && request.dtype == DType::kFloat32 && shapes.size() == 1 &&
         ByteSize(DType::kFloat32, shapes[0]).value_or(INT64_MAX) <= request.room_bytes;
}

}  // namespace

absl::StatusOr<Tensors> PoolBatch(const LookupRequest& request, std::span<const TablePtr> tables,
                                  const Streams& streams, OutputBudget& budget) {
  ASSIGN_OR_RETURN(
      const CheckedBatch batch,
      CheckedBatch::Check(request.batch, tables, streams, CheckedBatch::Keys::kCheckedLater));
  if (Widen(request.dtype) != DType::kFloat32) {
    return Invalid("dtype is ", request.dtype, ", but must be float32, float16 or bfloat16");
  }
  const auto on_gpu = std::ranges::count_if(batch.parts(), [&](const CheckedBatch::Part& part) {
    return streams.IsGpu(part.table->device());
  });
  Stream& first = on_gpu > 0 ? *streams.gpu() : streams.cpu();
  Tensors outputs;
  for (const Shape& shape : batch.output_shapes()) {
    RETURN_IF_ERROR(budget.Admit(request.dtype, shape));
    if (on_gpu == 0 && FitsRoom(request, batch.output_shapes())) {
      outputs.emplace_back(DType::kFloat32, shape, request.room);
    } else {
      ASSIGN_OR_RETURN(outputs.emplace_back(), first.Allocate(DType::kFloat32, shape));
    }
  }
  RETURN_IF_ERROR(PoolOn(first, batch, request.missing, streams, outputs));

  const bool mixed = on_gpu > 0 && on_gpu < std::ssize(batch.parts());
  if (mixed) {  // the CPU fills the gaps that the GPU left
    for (Tensor& output : outputs) {
      ASSIGN_OR_RETURN(output, streams.ToHost(output));
    }
    RETURN_IF_ERROR(PoolOn(streams.cpu(), batch, request.missing, streams, outputs));
  }
  for (Tensor& output : outputs) {
    ASSIGN_OR_RETURN(output, Cast(mixed ? streams.cpu() : first, output, request.dtype));
  }
  return outputs;
}

}  // namespace sparseops
