#include "server/engine/step_check.h"

#include <numeric>

#include "kernels/core/magnitude.h"
#include "server/rows/record_check.h"

namespace sparseops {
namespace {

// A trial copies this many bytes of records at a time.
constexpr int64_t kTrialBytes = 1 << 20;

// Returns a bound on the scaled sum of any row's gradients.
double BoundSums(const StepJob& job, float largest_gradient) {
  const int64_t count = job.gradients.size();
  const double scale =
      job.scales == nullptr
          ? 1
          : BoundMagnitude(std::span(static_cast<const float*>(job.scales), count));
  const int64_t repeats = job.in_order ? 0 : count - job.size();
  return 2 * scale * largest_gradient * static_cast<double>(repeats + 1);  // The 2 covers rounding.
}

absl::StatusOr<Bounds> TryStep(const ParsedSpec& spec, Stream& stream, const StepJob& job,
                               std::span<const int64_t> keys) {
  const RecordLayout layout(spec);
  const int64_t block = std::min(job.size(), 1 + kTrialBytes / layout.record_bytes);
  ASSIGN_OR_RETURN(const Tensor copies,
                   stream.Allocate(DType::kUInt8, {block, layout.record_bytes}));
  Buffer<int64_t> positions(block);
  std::iota(positions.begin(), positions.end(), 0);
  ASSIGN_OR_RETURN(const RowList rows, RowList::Indexed(RowsOf(copies), block, {}, positions));

  Bounds all;
  for (int64_t first = 0; first < job.size(); first += block) {
    const int64_t count = std::min(block, job.size() - first);
    StepJob trial = job.Slice(first, count);
    RETURN_IF_ERROR(stream.Copy({trial.rows, rows.Slice(0, count), layout.record_bytes}));
    SetRecords(trial, rows.Slice(0, count), layout);
    RETURN_IF_ERROR(StepRows(stream, {&trial, 1}));
    ASSIGN_OR_RETURN(const Tensor host, stream.ToHost(copies));
    const Tensor stepped = Tensor::View(DType::kUInt8, {count, layout.record_bytes}, host.data());
    const auto name_of = [&](int64_t i) { return DescribeRefusedStep(keys[first + i]); };
    ASSIGN_OR_RETURN(const Bounds bounds, CheckRecords(spec, stepped, name_of));
    all.Include(bounds);
  }
  return all;
}

}  // namespace

void SetRecords(StepJob& job, RowList records, const RecordLayout& layout) {
  job.rows = records;
  for (size_t i = 0; i < layout.slots.size(); ++i) {
    job.slots[i] = records.layout().Shifted(layout.SlotOffset(i));
  }
}

absl::StatusOr<Bounds> CheckStep(const ParsedSpec& spec, Bounds before, Stream& stream,
                                 const StepJob& job, std::span<const int64_t> keys,
                                 float largest_gradient) {
  if (job.size() == 0) return Bounds();
  before.Include({.weight = BoundMagnitude(InitialRange(spec.init))});
  const std::optional<Bounds> after =
      BoundSteps({job.rule, job.constants}, job.dim, BoundSums(job, largest_gradient), before);
  return after ? *after : TryStep(spec, stream, job, keys);
}

}  // namespace sparseops
