#include "client/cli/load_report.h"

#include <algorithm>

#include "client/load/bottleneck.h"
#include "client/load/search.h"

namespace sparseops::cli {
namespace {

using load::Histogram;
using load::StepResult;
using load::Workload;

// Returns the range of a field over the workload's tables, such as "8" or "1 to 100".
std::string RangeOf(const Workload& workload, int64_t Workload::Table::*field) {
  const auto [low, high] = std::ranges::minmax_element(workload.tables, {}, field);
  const std::string text = FormatCount((*low).*field);
  return (*low).*field == (*high).*field ? text : Cat(text, " to ", FormatCount((*high).*field));
}

std::string DescribeTables(const Workload& workload) {
  constexpr size_t kListed = 5;
  if (!workload.preset.empty()) {
    return Cat(FormatCount(std::ssize(workload.tables)), " of ", workload.dtype,
               ", from the preset ", workload.preset);
  }
  std::vector<std::string> names = Collect(workload.tables, &Workload::Table::name);
  names.resize(std::min(names.size(), kListed));
  const size_t more = workload.tables.size() - names.size();
  return more == 0 ? Join(names) : Cat(Join(names), " and ", more, " more");
}

std::string DescribeCalls(const Workload& workload) {
  const char* change =
      workload.update_kind == load::CallKind::kTrain ? "lookups that an update follows" : "updates";
  if (workload.updates == 0) return "lookups";
  if (workload.updates == 1) return change;
  return Cat(100 - 100 * workload.updates, "% lookups, ", 100 * workload.updates, "% ", change);
}

// The widths are fixed because each line is printed before the later ones are known.
std::string FormatLine(const std::vector<std::string>& cells) {
  return FormatColumns("rrrrrrrrl", {cells}, {14, 9, 8, 8, 8, 8, 8, 7});
}

}  // namespace

const StepResult* LoadReport::Best() const {
  const auto score = [this](const StepResult& step) {
    if (!max_p99) return step.Throughput();
    return load::MeetsTarget(step, *max_p99) ? step.plan.rate.value_or(0) : 0;
  };
  const auto best = std::ranges::max_element(steps, {}, score);
  return best != steps.end() && score(*best) > 0 ? &*best : nullptr;
}

std::string DescribeLoad(const load::StepPlan& plan) {
  return plan.rate ? Cat(FormatRate(*plan.rate), "/s") : Cat(plan.concurrency, " in flight");
}

TextRows Setup(const LoadReport& report) {
  const Workload& workload = report.workload;
  return {
      {"Server", Join(report.addresses)},
      {"Tables", Cat(DescribeTables(workload), "; dim ", RangeOf(workload, &Workload::Table::dim))},
      {"Keys", Cat(workload.alpha == 0 ? "uniform" : Cat("power law (alpha ", workload.alpha, ")"),
                   " over ", RangeOf(workload, &Workload::Table::rows), " rows a table")},
      {"Calls", Cat(DescribeCalls(workload), "; batch ", FormatCount(workload.batch), ", ",
                    workload.pooled ? Cat("bags of ", RangeOf(workload, &Workload::Table::bag))
                                    : "not pooled",
                    ", ", FormatCount(workload.KeysPerCall(), "key"), " a call")},
      {"Steps",
       Cat(FormatDuration(report.first_step.duration), " each, after ",
           report.first_step.warmup.count() == 0 ? "no"
                                                 : FormatDuration(report.first_step.warmup) + " of",
           " warm-up")},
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

  std::vector<std::string> cells = {DescribeLoad(step.plan), FormatRate(step.Throughput())};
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
    const std::string at = Cat("At ", DescribeLoad(step.plan), ", ");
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

}  // namespace sparseops::cli
