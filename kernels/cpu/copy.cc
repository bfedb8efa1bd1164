// The CPU's Copy kernel, which prefetches the rows that are listed by id.
#include <cstring>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/prefetch.h"

namespace sparseops::cpu {

void Copy(const CopyJob& job, Workers& workers) {
  if (job.bytes == 0) return;
  const int64_t ahead = RowsAhead(job.bytes);
  const bool gathers = job.from.ids() != nullptr;
  const bool scatters = job.to.ids() != nullptr;
  workers.ParallelFor(job.to.size(), job.to.size() * job.bytes, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (i + ahead < end) {
        if (gathers) PrefetchRow(job.from.Row<char>(i + ahead), job.bytes);
        if (scatters) PrefetchRow(job.to.Row<char>(i + ahead), job.bytes);
      }
      std::memcpy(job.to.Row<char>(i), job.from.Row<char>(i), job.bytes);
    }
  });
}

}  // namespace sparseops::cpu
