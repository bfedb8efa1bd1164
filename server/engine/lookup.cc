#include "server/engine/lookup.h"

#include <algorithm>

#include "kernels/base/work_scope.h"
#include "kernels/ops/cast.h"

namespace sparseops {
namespace {

// The keys of this many later features are prefetched.
constexpr size_t kFeaturesAhead = 3;
constexpr int64_t kWorkPerFeature = 2048;  // This is in bytes, as WorkScope counts work.

// Fills in the columns of the features whose tables are on `stream`.
absl::Status PoolOn(const ReadAccess& access, Stream& stream, const CheckedBatch& batch,
                    const LookupRequest& request, const Streams& streams, const Tensors& outputs,
                    LookupCounts& counts) {
  std::vector<Records> found;
  std::vector<PoolJob> jobs;
  int64_t stand_in_bytes = 0;
  found.reserve(batch.parts().size());
  jobs.reserve(batch.parts().size());
  const auto prefetch = [&access, parts = batch.parts()](size_t f) {
    if (f < parts.size()) parts[f].table->rows(access).Prefetch(parts[f].bags.keys());
  };
  for (size_t f = 0; f < kFeaturesAhead; ++f) prefetch(f);
  for (size_t ahead = kFeaturesAhead; const CheckedBatch::Part& part : batch.parts()) {
    prefetch(ahead++);
    const Table& table = *part.table;
    if (&streams.On(table.device()) != &stream) continue;
    absl::StatusOr<Records> records = table.Find(access, stream, part.keys_name, part.bags.keys(),
                                                 request.missing.value_or(part.missing));
    RETURN_IF_ERROR(InTable(table, records.status()));
    counts.Add(table, *records);
    if (records->missing > 0) {
      stand_in_bytes += records->scratch.bytes();
      RETURN_IF_ERROR(table.CheckInitialRecordsFit(0, stand_in_bytes));
    }
    const RowList rows = records->list;
    if (!records->addresses.empty()) found.push_back(*std::move(records));
    jobs.push_back(
        part.bags.Forward(rows, DType::kFloat32, table.layout().dim, part.Columns(outputs)));
    SetRowFormat(jobs.back(), table.layout().format);
  }
  // The request's own tensors may lie in the client's output buffer. Once that is written, the call
  // cannot start again.
  if (request.room && !outputs.empty() && outputs[0].data() == request.room.get()) {
    int64_t bytes = 0;
    for (const PoolJob& job : jobs) bytes += job.bytes();
    RETURN_IF_ERROR(WorkScope::BeginEffects(bytes));
  }
  return PoolRows(stream, jobs);
}

bool FitsClientBuffer(const LookupRequest& request, std::span<const Shape> shapes) {
  return request.room && request.dtype == DType::kFloat32 && shapes.size() == 1 &&
         ByteSize(DType::kFloat32, shapes[0]).value_or(INT64_MAX) <= request.room_bytes;
}

}  // namespace

void LookupCounts::Publish() const {
  for (const auto& [counters, lookups, misses] : counts_) {
    counters->lookups += lookups;
    if (misses > 0) counters->misses += misses;
  }
}

absl::StatusOr<Tensors> PoolBatch(const ReadAccess& access, const LookupRequest& request,
                                  std::span<const TablePtr> tables, const Streams& streams,
                                  OutputBudget& budget, LookupCounts& counts) {
  RETURN_IF_ERROR(WorkScope::Check(kWorkPerFeature * std::ssize(tables)));
  counts.Reserve(tables.size());
  ASSIGN_OR_RETURN(const CheckedBatch batch,
                   CheckedBatch::Check(request.batch, tables, streams, &access));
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
    if (on_gpu == 0 && FitsClientBuffer(request, batch.output_shapes())) {
      outputs.emplace_back(DType::kFloat32, shape, request.room);
    } else {
      ASSIGN_OR_RETURN(outputs.emplace_back(), first.Allocate(DType::kFloat32, shape));
    }
  }
  RETURN_IF_ERROR(PoolOn(access, first, batch, request, streams, outputs, counts));

  const bool mixed = on_gpu > 0 && on_gpu < std::ssize(batch.parts());
  if (mixed) {  // The CPU fills in the columns that the GPU left out.
    for (Tensor& output : outputs) {
      ASSIGN_OR_RETURN(output, streams.ToHost(output));
    }
    RETURN_IF_ERROR(PoolOn(access, streams.cpu(), batch, request, streams, outputs, counts));
  }
  for (Tensor& output : outputs) {
    ASSIGN_OR_RETURN(output, Cast(mixed ? streams.cpu() : first, output, request.dtype));
  }
  return outputs;
}

}  // namespace sparseops
