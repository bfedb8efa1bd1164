// Splits a list of Pool or Step jobs over threads.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "kernels/backend/device.h"

namespace sparseops::cpu {

// Calls `kernel` on slices of `jobs` that together cover every output row once.
template <typename Job, typename Kernel>
void SplitJobs(std::span<const Job> jobs, Workers& workers, Kernel kernel) {
  int64_t rows = 0;
  int64_t bytes = 0;
  for (const Job& job : jobs) {
    rows += job.size();
    bytes += job.bytes();
  }
  workers.ParallelFor(rows, bytes, [&](int64_t begin, int64_t end) {
    if (end - begin == rows) return kernel(jobs);
    std::vector<Job> slices;
    for (const Job& job : jobs) {
      const int64_t first = std::max<int64_t>(begin, 0);
      const int64_t last = std::min(end, job.size());
      if (first < last) slices.push_back(job.Slice(first, last - first));
      begin -= job.size();
      end -= job.size();
    }
    kernel(std::span<const Job>(slices));
  });
}

}  // namespace sparseops::cpu
