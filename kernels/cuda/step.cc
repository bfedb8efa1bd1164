#include "kernels/cuda/step.h"

#include <algorithm>
#include <bit>
#include <map>

#include "kernels/backend/salt.h"
#include "kernels/base/buffer.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/rows.h"
#include "kernels/cuda/task_list.h"

namespace sparseops::cuda {
namespace {

int ColumnSlots(StepRule rule) {
  return scalar::VisitStepRule(rule, [](auto chosen) { return chosen.kColumnSlots; });
}

// Returns whether a thread can load a whole piece of each array with one instruction. A piece of a
// 16-bit row has half the bytes, so it needs half the alignment.
bool IsWide(const StepJob& job) {
  const int64_t bytes = job.dim * SizeOf(job.dtype);
  const int row_alignment = Alignment(job.rows, job.dim * SizeOf(job.row_dtype()));
  int alignment = std::min(row_alignment * (job.narrow ? 2 : 1), Alignment(job.gradients, bytes));
  for (int s = 0; s < ColumnSlots(job.rule); ++s) {
    alignment = std::min(alignment, Alignment(job.slots[s], job.rows, bytes));
  }
  return alignment == kWideBytes;
}

int64_t ThreadsPerRow(const StepJob& job, bool wide) {
  const int64_t pieces = CeilDiv(job.dim * SizeOf(job.dtype), kWideBytes);
  if (job.rule != StepRule::kRowwiseAdagrad) return wide ? pieces : job.dim;
  return std::bit_ceil<uint32_t>(std::min<int64_t>(pieces, kWarpThreads));
}

Buffer<uint64_t> Salts(const StepJob& job) {
  Buffer<uint64_t> salts(job.narrow ? job.size() : 0);
  for (size_t row = 0; row < salts.size(); ++row) salts[row] = Salt(*job.narrow, row);
  return salts;
}

void AddTask(const StepJob& job, std::span<const uint64_t> salts, TaskList<StepTask>& tasks,
             UploadList& uploads) {
  const bool wide = IsWide(job);
  const int64_t threads_per_row = ThreadsPerRow(job, wide);
  StepTask& task = tasks.Add(job.rows.size() * threads_per_row);
  std::ranges::copy(job.slots, task.slots);
  task.dim = job.dim;
  task.float_constants = job.constants.As<float>();
  task.double_constants = job.constants;
  task.threads_per_row = threads_per_row;
  task.row_dtype = job.row_dtype();
  task.wide = wide;
  task.in_order = job.in_order;
  AddRows(job.rows, uploads, &task.rows);
  AddBags(job.groups, uploads, &task.groups);
  AddRows(job.gradients, uploads, &task.gradients);
  uploads.AddBytes(job.scales, job.gradients.size() * SizeOf(job.dtype), &task.scales);
  uploads.Add(salts.data(), std::ssize(salts), &task.salts);
}

}  // namespace

// Jobs that need the same kernel share one launch, and all their host arrays share one upload.
absl::StatusOr<Launches> PrepareStep(std::span<const StepJob> jobs, Workspace& workspace) {
  std::map<std::pair<DType, StepRule>, TaskList<StepTask>> kernels;
  std::vector<Buffer<uint64_t>> salts;
  UploadList uploads;
  for (const StepJob& job : jobs) {
    if (job.rows.size() == 0 || job.dim == 0) continue;
    AddTask(job, salts.emplace_back(Salts(job)),
            kernels.try_emplace({job.dtype, job.rule}, jobs.size()).first->second, uploads);
  }
  for (auto& [kind, tasks] : kernels) tasks.AddTo(uploads);
  RETURN_IF_ERROR(workspace.Upload(uploads));

  Launches launches;
  for (const auto& [kind, tasks] : kernels) {
    launches.emplace_back(std::bind_front(LaunchStep, kind.first, kind.second, tasks.grid()));
  }
  return launches;
}

}  // namespace sparseops::cuda
