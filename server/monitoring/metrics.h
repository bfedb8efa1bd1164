// The server's figures, in Prometheus's format.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace prometheus {
class Counter;
class Histogram;
struct MetricFamily;
enum class MetricType;
}  // namespace prometheus

namespace sparseops {

// Figures that are read at the moment of a scrape. Names get the prefix "sparseops_".
class Figures {
 public:
  struct Label {
    std::string_view name;
    std::string_view value;
  };

  explicit Figures(std::vector<prometheus::MetricFamily>& families) : families_(families) {}

  void Gauge(std::string_view name, const char* help, int64_t value, Label label = {});
  void Counter(std::string_view name, const char* help, int64_t value, Label label = {});
  void Seconds(std::string_view name, const char* help, int64_t nanoseconds);  // a counter

 private:
  void Add(std::string_view name, const char* help, prometheus::MetricType type, double value,
           Label label);

  std::vector<prometheus::MetricFamily>& families_;
};

// Thread-safe, and cheap enough for every call.
class MethodMetrics {
 public:
  void Count(absl::StatusCode code) const;
  void Ran(std::chrono::nanoseconds queued, std::chrono::nanoseconds computed) const;
  void Received(int64_t bytes) const;
  void Sent(int64_t bytes) const;

 private:
  friend class Metrics;

  std::array<prometheus::Counter*, 17> calls_ = {};  // by code
  prometheus::Histogram* queued_ = nullptr;
  prometheus::Histogram* computed_ = nullptr;
  prometheus::Counter* received_ = nullptr;
  prometheus::Counter* sent_ = nullptr;
};

// Thread-safe. Must outlive what it hands out.
class Metrics {
 public:
  using Reporter = std::function<void(Figures&)>;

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
  std::string Scrape() const;

 private:
  struct Families;

  const std::unique_ptr<Families> families_;
  mutable std::mutex mutex_;
  std::list<Reporter> reporters_;
};

}  // namespace sparseops
