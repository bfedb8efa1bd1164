#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <string>

#include "kernels/base/hash_map.h"
#include "open_inference.pb.h"

namespace sparseops::kserve {

// The counts and times of each model's calls, as Triton reports them. Thread-safe.
class Statistics {
 public:
  using Clock = std::chrono::steady_clock;
  using Exists = std::function<bool(const std::string& model)>;

  struct Call {
    Clock::time_point start = Clock::now();
    Clock::time_point decoded;
    Clock::time_point computed;
  };

  // For a call that ends now. Models that no longer exist are forgotten as new ones come.
  void Record(const std::string& model, const Call& call, bool succeeded, const Exists& exists);

  // The counts go on from one version to the next.
  inference::ModelStatistics Report(const std::string& model, int64_t version) const;

 private:
  struct Totals {
    uint64_t successes = 0;
    uint64_t failures = 0;
    Clock::duration input{}, infer{}, output{}, failing{};
    std::chrono::system_clock::time_point last;
  };

  mutable std::mutex mutex_;
  HashMap<std::string, Totals> totals_;
  size_t size_to_prune_at_ = 0;
};

}  // namespace sparseops::kserve
