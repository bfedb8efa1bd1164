#include "client/cli/load_report.h"

#include <algorithm>

#include "client/load/bottleneck.h"
#include "client/load/search.h"

namespace sparseops::cli {
namespace {

using load::Histogram;
using load::StepResult;
using load::Workload;

// Such as "8" or "1 to 100".
std::string RangeOf(const Workload& workload, int64_t Workload::Table::*field) {
  const auto [low, high] = std::ranges::minmax_element(workload.tables, {}, field);
  const std::string text = FormatCount((*low).*field);
  return (*low).*field == (*high).*field ? text : Cat(text, " to ", FormatCount((*high).*field));
}

std::string TablesOf(const Workload& workload) {
  constexpr size_t kListed = 5;
  if (!workload.preset.empty()) {
    return Cat(FormatCount(std::ssize(workload.tables)), " of ", workload.dtype,
               ", from the preset ", workload.preset);
  }
  std::vector<std::string> names;
  for (const Workload::Table& table : workload.tables) {
    if (names.size() < kListed) names.push_back(table.name);
  }
  const size_t more = workload.tables.size() - names.size();
  return more == 0 ? Join(names) : Cat(Join(names), " and ", more, " more");
}

std::string MixOf(const Workload& workload) {
  const char* change =
      workload.update_kind == load::CallKind::kTrain ? "lookups that an update follows" : "updates";
  if (workload.updates == 0) return "lookups";
  if (workload.updates == 1) return change;
  return Cat(100 - 100 * workload.updates, "% lookups, ", 100 * workload.updates, "% ", change);
}

std::string FormatLine(const std::vector<std::string>& cells) {
  return FormatColumns("rrrrrrrrl", {cells}, {14, 9, 8, 8, 8, 8, 8, 7});
}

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
  const bool judged = report.max_p99 && step.plan.rate;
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
       {"meets_target", judged ? Json(load::MeetsTarget(step, *report.max_p99)) : Json()},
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

const StepResult* LoadReport::Best() const {
  const auto merit = [this](const StepResult& step) {
    if (!max_p99) return step.Throughput();
    return load::MeetsTarget(step, *max_p99) ? step.plan.rate.value_or(0) : 0;
  };
  const auto best = std::ranges::max_element(steps, {}, merit);
  return best != steps.end() && merit(*best) > 0 ? &*best : nullptr;
}

std::string LoadOf(const load::StepPlan& plan) {
  return plan.rate ? Cat(FormatRate(*plan.rate), "/s") : Cat(plan.concurrency, " in flight");
}

Rows Setup(const LoadReport& report) {
  const Workload& workload = report.workload;
  return {
      {"Server", Join(report.addresses)},
      {"Tables", Cat(TablesOf(workload), "; dim ", RangeOf(workload, &Workload::Table::dim))},
      {"Keys", Cat(workload.alpha == 0 ? "uniform" : Cat("power law (alpha ", workload.alpha, ")"),
                   " over ", RangeOf(workload, &Workload::Table::rows), " rows a table")},
      {"Calls", Cat(MixOf(workload), "; batch ", FormatCount(workload.batch), ", ",
                    workload.pooled ? Cat("bags of ", RangeOf(workload, &Workload::Table::bag))
                                    : "not pooled",
                    ", ", FormatCount(workload.KeysPerCall(), "key"), " a call")},
      {"Steps",
       Cat(FormatDuration(report.duration), " each, after ",
           report.warmup.count() == 0 ? "no" : FormatDuration(report.warmup) + " of", " warm-up")},
  };
}

std::vector<std::string> StepColumns() {
  std::vector<std::string> columns = {"Load", "Calls/s"};
  for (const Percentile& percentile : kPercentiles) columns.emplace_back(percentile.name);
  columns.insert(columns.end(), {"Max", "Errors", "Notes"});
  return columns;
}

std::vector<std::string> StepCells(const LoadReport& report, const StepResult& step) {
  const Histogram latency = step.tally.Latency();
  const auto at = [&](double percent) {
    return latency.count() == 0 ? "-" : FormatDuration(latency.Percentile(percent));
  };
  std::vector<std::string> notes;
  if (report.max_p99 && step.plan.rate) {
    notes.emplace_back(load::MeetsTarget(step, *report.max_p99) ? "met" : "missed");
  }
  if (load::ClientBottleneck(step)) notes.emplace_back("client-bound");
  if (load::RanOutOfCallers(step)) notes.emplace_back("queued");

  std::vector<std::string> cells = {LoadOf(step.plan), FormatRate(step.Throughput())};
  for (const Percentile& percentile : kPercentiles) cells.push_back(at(percentile.percent));
  cells.insert(cells.end(), {at(100), FormatCount(step.tally.ErrorCount()), Join(notes)});
  return cells;
}

std::string Conclusion(const LoadReport& report) {
  const StepResult* best = report.Best();
  const std::string target = FormatDuration(report.max_p99.value_or(load::Nanos()));
  if (best == nullptr) {
    return report.max_p99 ? Cat("No rate kept the p99 within ", target, ".") : "No call succeeded.";
  }
  const std::string result = report.max_p99
                                 ? Cat("The highest rate with a p99 within ", target, " was ",
                                       FormatRate(best->plan.rate.value_or(0)), " calls/s.")
                                 : Cat("The highest throughput was ",
                                       FormatRate(best->Throughput()), " calls/s, with a p99 of ",
                                       FormatDuration(best->tally.Latency().Percentile(99)), ".");
  return load::ClientBottleneck(*best) ? result + " The client was the bottleneck there." : result;
}

std::vector<std::string> Warnings(const LoadReport& report) {
  std::vector<std::string> warnings;
  if (report.interrupted) warnings.emplace_back("The test was interrupted.");
  for (const StepResult& step : report.steps) {
    const load::Tally& tally = step.tally;
    const std::string at = Cat("At ", LoadOf(step.plan), ", ");
    for (const auto& [code, error] : tally.errors) {
      warnings.push_back(Cat(at, FormatCount(error.count, "call"), " failed with ",
                             absl::StatusCodeToString(code), ": ", error.example));
    }
    const std::optional<std::string> why = load::ClientBottleneck(step);
    if (why) warnings.push_back(Cat(at, "the client was the bottleneck: ", *why, "."));
    if (!load::RanOutOfCallers(step)) continue;
    warnings.push_back(
        Cat(at, 100 * tally.queued / tally.calls, "% of the calls queued behind the ",
            step.plan.concurrency, " in flight",
            tally.unsent == 0 ? "" : Cat(", and ", FormatCount(tally.unsent), " were never sent"),
            why ? "." : ": the server fell behind, or --concurrency is too low."));
  }
  return warnings;
}

std::string FormatHeading(const LoadReport& report) {
  return Cat(FormatColumns("ll", Setup(report)), "\n", FormatLine(StepColumns()));
}

std::string FormatStep(const LoadReport& report, const StepResult& step) {
  return FormatLine(StepCells(report, step));
}

std::string FormatFindings(const LoadReport& report) {
  std::string text = Cat("\n", Conclusion(report), "\n");
  for (const std::string& warning : Warnings(report)) text += Printable(warning) + "\n";
  return text;
}

Json ToJson(const LoadReport& report) {
  const StepResult* best = report.Best();
  const auto step_to_json = [&](const StepResult& step) { return ToJson(report, step); };
  return Json::Object(
      {{"addresses", Json::Array(report.addresses, std::identity())},
       {"started", report.started},
       {"workload", ToJson(report.workload)},
       {"warmup_s", load::Seconds(report.warmup).count()},
       {"duration_s", load::Seconds(report.duration).count()},
       {"seed", report.seed},
       {"max_p99_ms", report.max_p99 ? Milliseconds(*report.max_p99) : Json()},
       {"highest_rate", report.max_p99 && best != nullptr ? Json(best->plan.rate) : Json()},
       {"interrupted", report.interrupted},
       {"steps", Json::Array(report.steps, step_to_json)}});
}

}  // namespace sparseops::cli
