// The server's metrics, in Prometheus's format.
#pragma once

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

namespace sparseops {

// Collects the metrics that are read at the moment of a scrape. Names get the prefix "sparseops_".
// It lives for one scrape, on that scrape's thread.
class MetricWriter {
 public:
  struct Label {
    std::string_view name;
    std::string_view value;
  };

  explicit MetricWriter(std::vector<prometheus::MetricFamily>& families) : families_(families) {}

  void Gauge(std::string_view name, const char* help, int64_t value, Label label = {});
  void Counter(std::string_view name, const char* help, int64_t value, Label label = {});
  // A counter of time, which is reported in seconds.
  void Seconds(std::string_view name, const char* help, int64_t nanoseconds);

 private:
  void Add(std::string_view name, const char* help, prometheus::MetricType type, double value,
           Label label);

  std::vector<prometheus::MetricFamily>& families_;
};

// The metrics of one method. Thread-safe, and cheap enough for every call. It points into the
// Metrics that made it.
struct MethodMetrics {
  using Seconds = std::chrono::duration<double>;

  void CountCall(absl::StatusCode code) const { calls.at(static_cast<size_t>(code))->Increment(); }
  void ObserveTimes(Seconds in_queue, Seconds computing) const {
    queued->Observe(in_queue.count());
    computed->Observe(computing.count());
  }

  std::array<prometheus::Counter*, 17> calls = {};  // by code
  prometheus::Counter* received = nullptr;          // in bytes, as is `sent`
  prometheus::Counter* sent = nullptr;
  prometheus::Histogram* queued = nullptr;
  prometheus::Histogram* computed = nullptr;
};

// All metrics of a server. Thread-safe. It must outlive its sources and its MethodMetrics.
class Metrics {
 public:
  using Reporter = std::function<void(MetricWriter&)>;

  // While it lives, each scrape calls `report`.
  class Source {
   public:
    Source(Metrics& metrics, Reporter report);
    Source(const Source&) = delete;
    ~Source();

   private:
    Metrics& metrics_;
    std::list<Reporter>::iterator entry_;
  };

  MethodMetrics ForMethod(const std::string& name);
  // Returns every metric, in Prometheus's text format.
  std::string Scrape() const;

 private:
  prometheus::Registry registry_;
  mutable absl::Mutex mutex_;
  std::list<Reporter> reporters_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sparseops
