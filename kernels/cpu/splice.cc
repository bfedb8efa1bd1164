// The CPU's Splice kernel. Threads divide the output evenly, however long the runs are.
#include <algorithm>
#include <cstring>

#include "kernels/cpu/kernels.h"

namespace sparseops::cpu {
namespace {

// Writes the elements [at, end) of the output.
template <typename Bits>
void SpliceRange(const SpliceJob& job, int64_t at, int64_t end) {
  const auto* const x = static_cast<const Bits*>(job.x);
  auto* const out = static_cast<Bits*>(job.out);
  const auto padding = static_cast<Bits>(job.padding);
  const auto* run =
      std::ranges::upper_bound(job.runs, job.runs + job.run_count, at, {}, &SpliceJob::Run::end);
  for (int64_t start = run == job.runs ? 0 : run[-1].end; at < end; start = at, ++run) {
    const int64_t stop = std::min(run->end, end);
    const int64_t padded = std::clamp(start + run->copied, at, stop);
    if (at < padded) memcpy(out + at, x + run->from + (at - start), (padded - at) * sizeof(Bits));
    if (padding != 0) {
      std::fill(out + padded, out + stop, padding);
    } else if (padded < stop) {
      memset(out + padded, 0, (stop - padded) * sizeof(Bits));
    }
    at = stop;
  }
}

}  // namespace

void Splice(const SpliceJob& job, Workers& workers) {
  workers.ParallelFor(job.size(), job.size() * SizeOf(job.dtype), [&](int64_t begin, int64_t end) {
    VisitWidth(job.dtype, [&]<typename Bits>(Bits) { SpliceRange<Bits>(job, begin, end); });
  });
}

}  // namespace sparseops::cpu
