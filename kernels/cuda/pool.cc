#include "kernels/cuda/pool.h"

#include <map>

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/rows.h"
#include "kernels/cuda/task_list.h"
#include "kernels/rules/aligned_layout.h"

namespace sparseops::cuda {
namespace {

PoolPath ChoosePath(const PoolJob& job) {
  if (job.code_bits != 0) {
    const int64_t code_bytes = AlignedLayout(job.code_bits, job.dim).code_bytes();
    const bool wide = Alignment(job.rows, code_bytes) >= kWideCodes * job.code_bits / 8;
    return wide ? PoolPath::kWide : PoolPath::kNarrow;
  }
  const int64_t row_bytes = job.dim * SizeOf(job.dtype);
  if (Alignment(job.rows, row_bytes) == kWideBytes) return PoolPath::kWide;
  const bool is_run = job.dim == 1 && job.rows.ids() == nullptr &&
                      job.rows.layout().stride == row_bytes && job.weights == nullptr;
  return is_run ? PoolPath::kRun : PoolPath::kNarrow;
}

int64_t ThreadsPerBag(const PoolJob& job, PoolPath path) {
  const bool wide = path == PoolPath::kWide;
  if (job.code_bits != 0) return CeilDiv(job.dim, wide ? kWideCodes : kWideCodes / 2);
  return wide ? job.dim * SizeOf(job.dtype) / kWideBytes : job.dim;
}

void AddTask(const PoolJob& job, TaskList<PoolTask>& tasks, UploadList& uploads) {
  const PoolPath path = ChoosePath(job);
  const int64_t threads_per_bag = ThreadsPerBag(job, path);
  PoolTask& task = tasks.Add(job.bags.size() * threads_per_bag);
  task.dim = job.dim;
  task.fill = job.fill;
  task.out = job.out;
  task.threads_per_bag = threads_per_bag;
  task.path = path;
  task.wide_out = Alignment(job.out, 0) == kWideBytes;
  AddRows(job.rows, uploads, &task.rows);
  AddBags(job.bags, uploads, &task.bags);
  const int64_t number_bytes = SizeOf(Widen(job.dtype));
  uploads.AddBytes(job.weights, job.rows.size() * number_bytes, &task.weights);
  uploads.AddBytes(job.divisors, job.bags.size() * number_bytes, &task.divisors);
}

}  // namespace

// Jobs that need the same kernel share one launch, and all their host arrays share one upload.
absl::StatusOr<Launches> PreparePool(std::span<const PoolJob> jobs, Workspace& workspace) {
  std::map<PoolKind, TaskList<PoolTask>> kernels;
  UploadList uploads;
  for (const PoolJob& job : jobs) {
    if (job.bags.size() == 0 || job.dim == 0) continue;
    const PoolKind kind = {job.dtype, job.code_bits, job.reduction};
    AddTask(job, kernels.try_emplace(kind, jobs.size()).first->second, uploads);
  }
  for (auto& [kind, tasks] : kernels) tasks.AddTo(uploads);
  RETURN_IF_ERROR(workspace.Upload(uploads));

  Launches launches;
  for (const auto& [kind, tasks] : kernels) {
    launches.emplace_back(std::bind_front(LaunchPool, kind, tasks.grid()));
  }
  return launches;
}

}  // namespace sparseops::cuda
