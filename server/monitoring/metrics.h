// The server's metrics, in Prometheus's format.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

namespace prometheus {
class Counter;
class Histogram;
struct MetricFamily;
enum class MetricType;
}  // namespace prometheus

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
class MethodMetrics {
 public:
  void CountCall(absl::StatusCode code) const;
  void ObserveTimes(std::chrono::nanoseconds queued, std::chrono::nanoseconds computed) const;
  void CountReceived(int64_t bytes) const;
  void CountSent(int64_t bytes) const;

 private:
  friend class Metrics;

  std::array<prometheus::Counter*, 17> calls_ = {};  // by code
  prometheus::Histogram* queued_ = nullptr;
  prometheus::Histogram* computed_ = nullptr;
  prometheus::Counter* received_ = nullptr;
  prometheus::Counter* sent_ = nullptr;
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

  Metrics();
  ~Metrics();

  MethodMetrics ForMethod(const std::string& name);
  // Returns every metric, in Prometheus's text format.
  std::string Scrape() const;

 private:
  struct Families;

  const std::unique_ptr<Families> families_;
  mutable absl::Mutex mutex_;
  std::list<Reporter> reporters_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sparseops
