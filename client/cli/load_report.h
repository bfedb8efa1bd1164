// The results of a load test, and their reports as text, JSON and HTML.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cli/json.h"
#include "client/cli/text.h"
#include "client/load/step.h"
#include "client/load/workload.h"

namespace sparseops::cli {

struct Percentile {
  const char* name;
  double percent;
};
inline constexpr Percentile kPercentiles[] = {
    {"p50", 50}, {"p90", 90}, {"p99", 99}, {"p99.9", 99.9}};

// A load test's settings and the results of its steps so far. The main thread fills it.
struct LoadReport {
  // For a search, returns the step with the highest rate that met the target. Otherwise returns the
  // step with the highest throughput. It is null if no step qualifies.
  const load::StepResult* Best() const;

  std::vector<std::string> addresses;
  std::string started;                 // the time in UTC, as ISO 8601
  load::StepPlan first_step;           // every step has its warm-up, duration and seed
  std::optional<load::Nanos> max_p99;  // the target, if the test is a search
  load::Workload workload;
  std::vector<load::StepResult> steps;
  bool interrupted = false;
};

// Returns a step's load, such as "4 in flight" or "1,000/s".
std::string DescribeLoad(const load::StepPlan& plan);

// These parts appear in both the text and the HTML report.
TextRows Setup(const LoadReport& report);
std::vector<std::string> StepColumns();
std::vector<std::string> StepCells(const LoadReport& report, const load::StepResult& step);
std::string Conclusion(const LoadReport& report);
std::vector<std::string> Warnings(const LoadReport& report);

// The text report is printed as the test runs: the heading, then each step, then the findings.
std::string FormatHeading(const LoadReport& report);
std::string FormatStep(const LoadReport& report, const load::StepResult& step);
std::string FormatFindings(const LoadReport& report);

Json ToJson(const LoadReport& report);

// Renders one page that has no scripts and fetches nothing. The report must have at least one step.
std::string ToHtml(const LoadReport& report);

// Plots latency against throughput as SVG, or returns "" if no step has a latency. The page must
// supply the styles: the classes s0, s1 and so on are the series of kPercentiles.
std::string LatencyPlot(const LoadReport& report);

}  // namespace sparseops::cli
