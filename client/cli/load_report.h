// What a load test found, and the words for it.
#pragma once

#include <optional>
#include <string>
#include <vector>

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

struct LoadReport {
  // Of a search, the step with the highest rate that met the target; else the one with the highest
  // throughput. Null without one.
  const load::StepResult* Best() const;

  std::vector<std::string> addresses;
  std::string started;
  load::Nanos warmup{};
  load::Nanos duration{};
  uint64_t seed = 0;
  std::optional<load::Nanos> max_p99;
  load::Workload workload;
  std::vector<load::StepResult> steps;
  bool interrupted = false;
};

// Such as "4 in flight" or "1,000/s".
std::string LoadOf(const load::StepPlan& plan);

// The parts that the text and the HTML share.
Rows Setup(const LoadReport& report);
std::vector<std::string> StepColumns();
std::vector<std::string> StepCells(const LoadReport& report, const load::StepResult& step);
std::string Conclusion(const LoadReport& report);
std::vector<std::string> Warnings(const LoadReport& report);

// The text, in the order in which it is printed.
std::string FormatHeading(const LoadReport& report);
std::string FormatStep(const LoadReport& report, const load::StepResult& step);
std::string FormatFindings(const LoadReport& report);

}  // namespace sparseops::cli
