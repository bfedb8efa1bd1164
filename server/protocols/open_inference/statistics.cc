#include "server/protocols/open_inference/statistics.h"

namespace sparseops::kserve {
namespace {

void SetDuration(inference::StatisticDuration& wire, uint64_t count,
                 std::chrono::nanoseconds time) {
  wire.set_count(count);
  wire.set_ns(time.count());
}

}  // namespace

void Statistics::Count(const std::string& model, const Times& times, bool succeeded,
                       const Exists& exists) {
  const Clock::time_point end = Clock::now();
  const auto date = std::chrono::system_clock::now();
  const absl::MutexLock lock(&mutex_);
  if (totals_.size() >= size_to_prune_at_) {
    absl::erase_if(totals_, [&](const auto& entry) { return !exists(entry.first); });
    size_to_prune_at_ = 2 * totals_.size() + 1;
  }
  Totals& totals = totals_[model];
  totals.last = date;
  if (succeeded) {
    ++totals.successes;
    totals.input += times.decoded - times.start;
    totals.infer += times.computed - times.decoded;
    totals.output += end - times.computed;
  } else {
    ++totals.failures;
    totals.failing += end - times.start;
  }
}

inference::ModelStatistics Statistics::Report(const std::string& model, int64_t version) const {
  Totals totals;
  {
    const absl::MutexLock lock(&mutex_);
    if (const auto found = totals_.find(model); found != totals_.end()) totals = found->second;
  }
  inference::ModelStatistics report;
  report.set_name(model);
  report.set_version(std::to_string(version));
  report.set_last_inference(totals.last.time_since_epoch() / std::chrono::milliseconds(1));
  report.set_inference_count(totals.successes);
  report.set_execution_count(totals.successes);
  inference::InferStatistics& times = *report.mutable_inference_stats();
  SetDuration(*times.mutable_success(), totals.successes,
              totals.input + totals.infer + totals.output);
  SetDuration(*times.mutable_fail(), totals.failures, totals.failing);
  // The time in the queue is not known here, but perf_analyzer stops unless this count rises.
  SetDuration(*times.mutable_queue(), totals.successes, {});
  SetDuration(*times.mutable_compute_input(), totals.successes, totals.input);
  SetDuration(*times.mutable_compute_infer(), totals.successes, totals.infer);
  SetDuration(*times.mutable_compute_output(), totals.successes, totals.output);
  return report;
}

}  // namespace sparseops::kserve
