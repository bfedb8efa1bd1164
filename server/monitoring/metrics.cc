#include "server/monitoring/metrics.h"

#include <prometheus/text_serializer.h>

#include <algorithm>

#include "kernels/base/status.h"

namespace sparseops {
namespace {

using prometheus::BuildCounter;
using prometheus::BuildHistogram;
using prometheus::MetricFamily;
using prometheus::MetricType;

std::string FullName(std::string_view name) { return Cat("sparseops_", name); }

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
  Add(name, help, MetricType::Counter, static_cast<double>(nanoseconds) / 1e9, {});
}

MethodMetrics Metrics::ForMethod(const std::string& name) {
  const prometheus::Histogram::BucketBoundaries bounds = {1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4,
                                                          1e-3, 2.5e-3, 5e-3, 0.01, 0.025,  0.05,
                                                          0.1,  0.25,   1,    2.5,  10};
  // The registry makes a family the first time, and returns the same one after that.
  const auto family = [this](auto builder, const char* metric, const char* help) -> auto& {
    return builder.Name(FullName(metric)).Help(help).Register(registry_);
  };
  auto& calls = family(BuildCounter(), "calls_total", "Calls that have ended");
  auto& received = family(BuildCounter(), "received_bytes_total", "Bytes of requests");
  auto& sent = family(BuildCounter(), "sent_bytes_total", "Bytes of replies");
  auto& queued =
      family(BuildHistogram(), "queue_seconds", "From a request's arrival until it runs");
  auto& computed =
      family(BuildHistogram(), "compute_seconds", "From then until its reply is ready");

  const prometheus::Labels labels = {{"method", name}};
  MethodMetrics metrics = {.received = &received.Add(labels),
                           .sent = &sent.Add(labels),
                           .queued = &queued.Add(labels, bounds),
                           .computed = &computed.Add(labels, bounds)};
  // Every code starts at zero, or rate() would miss its first calls.
  for (size_t code = 0; code < metrics.calls.size(); ++code) {
    const std::string code_name = absl::StatusCodeToString(static_cast<absl::StatusCode>(code));
    metrics.calls[code] = &calls.Add({{"method", name}, {"code", code_name}});
  }
  return metrics;
}

std::string Metrics::Scrape() const {
  std::vector<MetricFamily> families = registry_.Collect();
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
