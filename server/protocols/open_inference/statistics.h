#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "absl/synchronization/mutex.h"
#include "kernels/base/hash_map.h"
#include "open_inference.pb.h"

namespace sparseops::kserve {

// The counts and times of each model's calls, as Triton reports them. Thread-safe. A server has one
// for its whole life.
class Statistics {
 public:
  using Clock = std::chrono::steady_clock;
  using Exists = std::function<bool(const std::string& model)>;

  // When one call reached each of its stages.
  struct Times {
    Clock::time_point start = Clock::now();
    Clock::time_point decoded;
    Clock::time_point computed;
  };

  // Counts a call that ends now. As new models appear, those that no longer exist are forgotten.
  void Count(const std::string& model, const Times& times, bool succeeded, const Exists& exists);

  // `version` is only a label: the counts carry over from one version of a model to the next.
  inference::ModelStatistics Report(const std::string& model, int64_t version) const;

 private:
  struct Totals {
    uint64_t successes = 0;
    uint64_t failures = 0;
    Clock::duration input{}, infer{}, output{}, failing{};
    std::chrono::system_clock::time_point last;
  };

  mutable absl::Mutex mutex_;
  HashMap<std::string, Totals> totals_ ABSL_GUARDED_BY(mutex_);
  size_t size_to_prune_at_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace sparseops::kserve
