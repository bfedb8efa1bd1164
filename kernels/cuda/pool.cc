#include "kernels/cuda/pool.h"

#include <map>

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/rows.h"
#include "kernels/cuda/task_list.h"

namespace sparseops::cuda {
namespace {

PoolPath ChoosePath(const PoolJob& job) {
  const int64_t row_bytes = job.dim * SizeOf(job.dtype);
  if (Alignment(job.rows, row_bytes) == kWideBytes) return PoolPath::kWide;
  const bool is_run = job.dim == 1 && job.rows.ids() == nullptr &&
                      job.rows.layout().stride == row_bytes && job.weights == nullptr;
  return is_run ? PoolPath::kRun : PoolPath::kNarrow;
}

void AddTask(const PoolJob& job, TaskList<PoolTask>& tasks, Parcel& parcel) {
  const PoolPath path = ChoosePath(job);
  const int64_t threads_per_bag =
      path == PoolPath::kWide ? job.dim * SizeOf(job.dtype) / kWideBytes : job.dim;
  PoolTask& task = tasks.Add(job.bags.size() * threads_per_bag);
  task.fill = job.fill;
  task.out = job.out;
  task.threads_per_bag = threads_per_bag;
  task.path = path;
  task.wide_out = Alignment(job.out, 0) == kWideBytes;
  AddRows(job.rows, parcel, &task.rows);
  AddBags(job.bags, parcel, &task.bags);
  const int64_t number_bytes = SizeOf(Widen(job.dtype));
  parcel.AddBytes(job.weights, job.rows.size() * number_bytes, &task.weights);
  parcel.AddBytes(job.divisors, job.bags.size() * number_bytes, &task.divisors);
}

}  // namespace

absl::StatusOr<Launches> PreparePool(std::span<const PoolJob> jobs, Slot& slot) {
  std::map<std::pair<DType, Reduction>, TaskList<PoolTask>> kernels;
  Parcel parcel;
  for (const PoolJob& job : jobs) {
    if (job.bags.size() == 0 || job.dim == 0) continue;
    AddTask(job, kernels.try_emplace({job.dtype, job.reduction}, jobs.size()).first->second,
            parcel);
  }
  for (auto& [kind, tasks] : kernels) tasks.AddTo(parcel);
  RETURN_IF_ERROR(slot.Upload(parcel));

  Launches launches;
  for (const auto& [kind, tasks] : kernels) {
    launches.emplace_back(std::bind_front(LaunchPool, kind.first, kind.second, tasks.grid()));
  }
  return launches;
}

}  // namespace sparseops::cuda
