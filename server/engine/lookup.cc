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
absl::Status PoolOn(const ReadAccess& access, Stream& stream, const api::CheckedBatch& batch,
                    const api::LookupRequest& request, std::span<const TablePtr> tables,
                    const Streams& streams, const Tensors& outputs, LookupCounts& counts) {
  std::vector<Records> found;
  std::vector<PoolJob> jobs;
  int64_t stand_in_bytes = 0;
  found.reserve(batch.parts().size());
  jobs.reserve(batch.parts().size());
  const auto prefetch = [&](size_t f) {
    if (f < tables.size()) tables[f]->rows(access).Prefetch(batch.parts()[f].bags.keys());
  };
  for (size_t f = 0; f < kFeaturesAhead; ++f) prefetch(f);
  for (size_t f = 0; f < tables.size(); ++f) {
    prefetch(f + kFeaturesAhead);
    const api::CheckedBatch::Part& part = batch.parts()[f];
    const Table& table = *tables[f];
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
  if (request.output_buffer && !outputs.empty() &&
      outputs[0].data() == request.output_buffer.get()) {
    int64_t bytes = 0;
    for (const PoolJob& job : jobs) bytes += job.bytes();
    RETURN_IF_ERROR(WorkScope::BeginEffects(bytes));
  }
  return PoolRows(stream, jobs);
}

bool FitsClientBuffer(const api::LookupRequest& request, std::span<const Shape> shapes) {
  return request.output_buffer && request.dtype == DType::kFloat32 && shapes.size() == 1 &&
         ByteSize(DType::kFloat32, shapes[0]).value_or(INT64_MAX) <= request.output_capacity;
}

}  // namespace

void LookupCounts::Publish() const {
  for (const auto& [counters, lookups, misses] : counts_) {
    counters->lookups += lookups;
    if (misses > 0) counters->misses += misses;
  }
}

absl::StatusOr<Tensors> PoolBatch(const ReadAccess& access, const api::LookupRequest& request,
                                  std::span<const TablePtr> tables, const Streams& streams,
                                  OutputBudget& budget, LookupCounts& counts) {
  RETURN_IF_ERROR(WorkScope::Check(kWorkPerFeature * std::ssize(tables)));
  counts.Reserve(tables.size());
  ASSIGN_OR_RETURN(const api::CheckedBatch batch,
                   CheckBatch(request.batch, tables, streams, &access));
  RETURN_IF_ERROR(api::CheckLookupDType(request.dtype));
  const auto on_gpu = std::ranges::count_if(
      tables, [&](const TablePtr& table) { return streams.IsGpu(table->device()); });
  Stream& first = on_gpu > 0 ? *streams.gpu() : streams.cpu();
  Tensors outputs;
  for (const Shape& shape : batch.output_shapes()) {
    RETURN_IF_ERROR(budget.Reserve(request.dtype, shape));
    if (on_gpu == 0 && FitsClientBuffer(request, batch.output_shapes())) {
      outputs.emplace_back(DType::kFloat32, shape, request.output_buffer);
    } else {
      ASSIGN_OR_RETURN(outputs.emplace_back(), first.Allocate(DType::kFloat32, shape));
    }
  }
  RETURN_IF_ERROR(PoolOn(access, first, batch, request, tables, streams, outputs, counts));

  const bool mixed = on_gpu > 0 && on_gpu < std::ssize(batch.parts());
  if (mixed) {  // The CPU fills in the columns that the GPU left out.
    for (Tensor& output : outputs) {
      ASSIGN_OR_RETURN(output, streams.ToHost(output));
    }
    RETURN_IF_ERROR(
        PoolOn(access, streams.cpu(), batch, request, tables, streams, outputs, counts));
  }
  for (Tensor& output : outputs) {
    ASSIGN_OR_RETURN(output, Cast(mixed ? streams.cpu() : first, output, request.dtype));
  }
  return outputs;
}

}  // namespace sparseops
