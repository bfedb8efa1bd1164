#pragma once

#include <vector>

#include "kernels/cuda/grid.h"
#include "kernels/cuda/runtime/upload_list.h"

namespace sparseops::cuda {

// Builds the TaskGrid for the jobs that share one launch. It is used by one thread, and must not
// move while an UploadList points into it.
template <typename Task>
class TaskList {
 public:
  explicit TaskList(size_t max_tasks) { tasks_.reserve(max_tasks); }

  // Adds a task of `threads` threads, for the caller to fill in. The reference stays valid as long
  // as no more than `max_tasks` are added.
  Task& Add(int64_t threads) {
    tasks_.push_back({.first_block = grid_.blocks});
    grid_.blocks += BlocksFor(threads);
    ++grid_.count;
    return tasks_.back();
  }

  void AddTo(UploadList& uploads) { uploads.Add(tasks_.data(), grid_.count, &grid_.tasks); }

  // The grid is complete once the list that was passed to AddTo has been uploaded.
  const TaskGrid<Task>& grid() const { return grid_; }

 private:
  std::vector<Task> tasks_;
  TaskGrid<Task> grid_;
};

}  // namespace sparseops::cuda
