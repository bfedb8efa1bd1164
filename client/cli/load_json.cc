// Renders a load report as JSON.
#include "client/cli/load_report.h"

#include "client/load/bottleneck.h"
#include "client/load/search.h"

namespace sparseops::cli {
namespace {

using load::Histogram;
using load::StepResult;
using load::Workload;

Json Milliseconds(load::Nanos time) { return static_cast<double>(time.count()) / 1e6; }

Json ToJson(const Histogram& histogram) {
  if (histogram.count() == 0) return {};
  Json::Members members = {{"count", histogram.count()}, {"mean", Milliseconds(histogram.Mean())}};
  for (const auto& [name, percent] : kPercentiles) {
    members.emplace_back(name, Milliseconds(histogram.Percentile(percent)));
  }
  members.emplace_back("max", Milliseconds(histogram.max()));
  return Json::Object(members);
}

Json ToJson(const LoadReport& report, const StepResult& step) {
  const load::Tally& tally = step.tally;
  Json::Members errors;
  for (const auto& [code, error] : tally.errors) {
    errors.emplace_back(absl::StatusCodeToString(code),
                        Json::Object({{"count", error.count}, {"example", error.example}}));
  }
  Json::Members by_kind;
  for (size_t kind = 0; kind < tally.latency_by_kind.size(); ++kind) {
    if (tally.latency_by_kind[kind].count() == 0) continue;
    by_kind.emplace_back(load::kCallKindNames[kind], ToJson(tally.latency_by_kind[kind]));
  }
  const bool has_target = report.max_p99 && step.plan.rate;
  return Json::Object(
      {{"rate", step.plan.rate},
       {"concurrency", step.plan.concurrency},
       {"throughput", step.Throughput()},
       {"calls", tally.calls},
       {"queued", tally.queued},
       {"unsent", tally.unsent},
       {"errors", Json::Object(errors)},
       {"latency_ms", ToJson(tally.Latency())},
       {"latency_ms_by_kind", Json::Object(by_kind)},
       {"meets_target", has_target ? Json(load::MeetsTarget(step, *report.max_p99)) : Json()},
       {"client", Json::Object({{"bottleneck", load::ClientBottleneck(step)},
                                {"cpu_share", step.cpu_share},
                                {"busy_share", step.busy_share},
                                {"paused_share", step.paused_share},
                                {"send_lag_ms", ToJson(tally.send_lag)}})}});
}

Json ToJson(const Workload& workload) {
  const auto table_to_json = [](const Workload::Table& table) {
    return Json::Object(
        {{"name", table.name}, {"dim", table.dim}, {"rows", table.rows}, {"bag", table.bag}});
  };
  return Json::Object({{"preset", workload.preset.empty() ? Json() : workload.preset},
                       {"dtype", workload.preset.empty() ? Json() : workload.dtype},
                       {"tables", Json::Array(workload.tables, table_to_json)},
                       {"batch", workload.batch},
                       {"keys_per_call", workload.KeysPerCall()},
                       {"alpha", workload.alpha},
                       {"updates", workload.updates}});
}

}  // namespace

Json ToJson(const LoadReport& report) {
  const StepResult* best = report.Best();
  const auto step_to_json = [&](const StepResult& step) { return ToJson(report, step); };
  return Json::Object(
      {{"addresses", Json::Array(report.addresses)},
       {"started", report.started},
       {"workload", ToJson(report.workload)},
       {"warmup_s", load::Seconds(report.first_step.warmup).count()},
       {"duration_s", load::Seconds(report.first_step.duration).count()},
       {"seed", report.first_step.seed},
       {"max_p99_ms", report.max_p99 ? Milliseconds(*report.max_p99) : Json()},
       {"highest_rate", report.max_p99 && best != nullptr ? Json(best->plan.rate) : Json()},
       {"interrupted", report.interrupted},
       {"steps", Json::Array(report.steps, step_to_json)}});
}

}  // namespace sparseops::cli
