#include "server/protocols/open_inference/statistics.h"

namespace sparseops::kserve {
namespace {

void Set(inference::StatisticDuration& wire, uint64_t count, std::chrono::nanoseconds time) {
  wire.set_count(count);
  wire.set_ns(time.count());
}

}  // namespace

void Statistics::Record(const std::string& model, const Call& call, bool succeeded,
                        const Exists& exists) {
  const Clock::time_point end = Clock::now();
  const auto date = std::chrono::system_clock::now();
  const std::scoped_lock lock(mutex_);
  if (totals_.size() >= size_to_prune_at_) {
    absl::erase_if(totals_, [&](const auto& entry) { return !exists(entry.first); });
    size_to_prune_at_ = 2 * totals_.size() + 1;
  }
  Totals& totals = totals_[model];
  totals.last = date;
  if (succeeded) {
    ++totals.successes;
    totals.input += call.decoded - call.start;
    totals.infer += call.computed - call.decoded;
    totals.output += end - call.computed;
  } else {
    ++totals.failures;
    totals.failing += end - call.start;
  }
}

inference::ModelStatistics Statistics::Report(const std::string& model, int64_t version) const {
  Totals totals;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = totals_.find(model); found != totals_.end()) totals = found->second;
  }
  inference::ModelStatistics report;
  report.set_name(model);
  report.set_version(std::to_string(version));
  report.set_last_inference(totals.last.time_since_epoch() / std::chrono::milliseconds(1));
  report.set_inference_count(totals.successes);
  report.set_execution_count(totals.successes);
  inference::InferStatistics& times = *report.mutable_inference_stats();
  Set(*times.mutable_success(), totals.successes, totals.input + totals.infer + totals.output);
  Set(*times.mutable_fail(), totals.failures, totals.failing);
  Set(*times.mutable_queue(), totals.successes, {});  // perf_analyzer stops unless the count rises
  Set(*times.mutable_compute_input(), totals.successes, totals.input);
  Set(*times.mutable_compute_infer(), totals.successes, totals.infer);
  Set(*times.mutable_compute_output(), totals.successes, totals.output);
  return report;
}

}  // namespace sparseops::kserve
