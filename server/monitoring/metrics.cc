#include "server/monitoring/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>

#include "kernels/base/status.h"

namespace sparseops {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;

std::string FullName(std::string_view name) { return Cat("sparseops_", name); }
double ToSeconds(std::chrono::duration<double> time) { return time.count(); }

}  // namespace

void MetricWriter::Add(std::string_view name, const char* help, MetricType type, double value,
                       Label label) {
  const std::string full_name = FullName(name);
  auto family = std::ranges::find(families_, full_name, &MetricFamily::name);
  if (family == families_.end()) family = families_.insert(family, {full_name, help, type, {}});
  prometheus::ClientMetric& metric = family->metric.emplace_back();
  (type == MetricType::Gauge ? metric.gauge.value : metric.counter.value) = value;
  if (!label.name.empty()) metric.label.push_back({Cat(label.name), Cat(label.value)});
}

void MetricWriter::Gauge(std::string_view name, const char* help, int64_t value, Label label) {
  Add(name, help, MetricType::Gauge, static_cast<double>(value), label);
}

void MetricWriter::Counter(std::string_view name, const char* help, int64_t value, Label label) {
  Add(name, help, MetricType::Counter, static_cast<double>(value), label);
}

void MetricWriter::Seconds(std::string_view name, const char* help, int64_t nanoseconds) {
  Add(name, help, MetricType::Counter, ToSeconds(std::chrono::nanoseconds(nanoseconds)), {});
}

void MethodMetrics::CountCall(absl::StatusCode code) const {
  calls_.at(static_cast<size_t>(code))->Increment();
}

void MethodMetrics::ObserveTimes(std::chrono::nanoseconds queued,
                                 std::chrono::nanoseconds computed) const {
  queued_->Observe(ToSeconds(queued));
  computed_->Observe(ToSeconds(computed));
}

void MethodMetrics::CountReceived(int64_t bytes) const {
  received_->Increment(static_cast<double>(bytes));
}

void MethodMetrics::CountSent(int64_t bytes) const { sent_->Increment(static_cast<double>(bytes)); }

struct Metrics::Families {
  using Counters = prometheus::Family<prometheus::Counter>;
  using Histograms = prometheus::Family<prometheus::Histogram>;

  Counters& NewCounters(std::string_view name, const char* help) {
    return prometheus::BuildCounter().Name(FullName(name)).Help(help).Register(registry);
  }
  Histograms& NewHistograms(std::string_view name, const char* help) {
    return prometheus::BuildHistogram().Name(FullName(name)).Help(help).Register(registry);
  }

  prometheus::Registry registry;
  Counters& calls = NewCounters("calls_total", "Calls that have ended");
  Counters& received = NewCounters("received_bytes_total", "Bytes of requests");
  Counters& sent = NewCounters("sent_bytes_total", "Bytes of replies");
  Histograms& queued = NewHistograms("queue_seconds", "From a request's arrival until it runs");
  Histograms& computed = NewHistograms("compute_seconds", "From then until its reply is ready");
};

Metrics::Metrics() : families_(std::make_unique<Families>()) {}
Metrics::~Metrics() = default;

MethodMetrics Metrics::ForMethod(const std::string& name) {
  const prometheus::Histogram::BucketBoundaries bounds = {1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4,
                                                          1e-3, 2.5e-3, 5e-3, 0.01, 0.025,  0.05,
                                                          0.1,  0.25,   1,    2.5,  10};
  const prometheus::Labels labels = {{"method", name}};
  MethodMetrics metrics;
  // Every code starts at zero, or rate() would miss its first calls.
  for (size_t code = 0; code < metrics.calls_.size(); ++code) {
    metrics.calls_[code] = &families_->calls.Add(
        {{"method", name},
         {"code", absl::StatusCodeToString(static_cast<absl::StatusCode>(code))}});
  }
  metrics.queued_ = &families_->queued.Add(labels, bounds);
  metrics.computed_ = &families_->computed.Add(labels, bounds);
  metrics.received_ = &families_->received.Add(labels);
  metrics.sent_ = &families_->sent.Add(labels);
  return metrics;
}

std::string Metrics::Scrape() const {
  std::vector<MetricFamily> families = families_->registry.Collect();
  MetricWriter out(families);
  {
    const absl::MutexLock lock(&mutex_);
    for (const Reporter& report : reporters_) report(out);
  }
  return prometheus::TextSerializer().Serialize(families);
}

Metrics::Source::Source(Metrics& metrics, Reporter report) : metrics_(metrics) {
  const absl::MutexLock lock(&metrics_.mutex_);
  entry_ = metrics_.reporters_.insert(metrics_.reporters_.end(), std::move(report));
}

Metrics::Source::~Source() {
  const absl::MutexLock lock(&metrics_.mutex_);
  metrics_.reporters_.erase(entry_);
}

}  // namespace sparseops
