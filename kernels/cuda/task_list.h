#pragma once

#include <vector>

#include "kernels/cuda/grid.h"
#include "kernels/cuda/runtime/upload_list.h"

namespace sparseops::cuda {

// The jobs that share one launch. It must not move while a parcel points into it.
template <typename Task>
class TaskList {
 public:
  explicit TaskList(size_t max_tasks) { tasks_.reserve(max_tasks); }

  // The task stays where it is, for the caller to fill in.
  Task& Add(int64_t threads) {
    tasks_.push_back({.first_block = grid_.blocks});
    grid_.blocks += BlocksFor(threads);
    ++grid_.count;
    return tasks_.back();
  }

  void AddTo(UploadList& uploads) { uploads.Add(tasks_.data(), grid_.count, &grid_.tasks); }

  // Complete once the parcel has been uploaded.
  const TaskGrid<Task>& grid() const { return grid_; }

 private:
  std::vector<Task> tasks_;
  TaskGrid<Task> grid_;
};

}  // namespace sparseops::cuda
