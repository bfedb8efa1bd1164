// Draws the plot of a load report.
#include "client/cli/load_report.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "client/load/bottleneck.h"

namespace sparseops::cli {
namespace {

using absl::StrAppendFormat;
using load::Seconds;
using load::StepResult;

constexpr double kWidth = 880;
constexpr double kHeight = 420;
constexpr double kLeft = 76;
constexpr double kRight = kWidth - 32;
constexpr double kTop = 14;
constexpr double kBottom = kHeight - 54;

// The axes are labelled with the round numbers ..., 0.5, 1, 2, 5, 10, ... This returns the one with
// the given index, where index 0 is the number 1.
double RoundNumber(int index) {
  constexpr double kSteps[] = {1, 2, 5};
  const int decade = static_cast<int>(std::floor(index / 3.0));
  return kSteps[index - 3 * decade] * std::pow(10, decade);
}

int RoundIndexAtOrAbove(double value) {
  int index = -30;
  while (RoundNumber(index) < value) ++index;
  return index;
}

// Maps data to coordinates. The x axis has throughput from zero, and the y axis has latency in
// seconds on a log scale.
class Axes {
 public:
  Axes(double max_throughput, double min_latency, double max_latency)
      : x_step_(RoundNumber(RoundIndexAtOrAbove(max_throughput / 8))),
        x_ticks_(static_cast<int>(max_throughput / x_step_) + 1),
        low_(RoundIndexAtOrAbove(min_latency) - 1),
        high_(RoundIndexAtOrAbove(max_latency * 1.05)) {}

  double X(double throughput) const {
    return std::lerp(kLeft, kRight, throughput / (x_step_ * x_ticks_));
  }
  double Y(Seconds latency) const {
    const double share = std::log(latency.count() / RoundNumber(low_)) /
                         std::log(RoundNumber(high_) / RoundNumber(low_));
    return std::lerp(kBottom, kTop, share);
  }

  void Draw(std::string& svg) const {
    for (int tick = 0; tick <= x_ticks_; ++tick) {
      const double x = X(tick * x_step_);
      StrAppendFormat(&svg, R"(<path class="grid" d="M%.1f %gV%g"/>)", x, kTop, kBottom);
      Label(svg, x, kBottom + 20, "middle", FormatRate(tick * x_step_));
    }
    for (int index = low_; index <= high_; ++index) {
      if (high_ - low_ > 12 && index % 3 != 0) continue;
      const double y = Y(Seconds(RoundNumber(index)));
      StrAppendFormat(&svg, R"(<path class="grid" d="M%g %.1fH%g"/>)", kLeft, y, kRight);
      Label(svg, kLeft - 10, y + 4, "end", FormatDuration(Seconds(RoundNumber(index))));
    }
    Label(svg, (kLeft + kRight) / 2, kHeight - 8, "middle", "Throughput, in calls a second");
  }

  static void Label(std::string& svg, double x, double y, const char* anchor,
                    const std::string& text) {
    StrAppendFormat(&svg, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">%s</text>\n", x, y,
                    anchor, text);
  }

 private:
  double x_step_;
  int x_ticks_;
  int low_;  // the ends of the y axis, as indices for RoundNumber
  int high_;
};

// Returns the steps to plot, by rising load. A search's closed loop is left out, because its
// latencies cannot be compared with those of an open loop.
std::vector<const StepResult*> PlottedSteps(const LoadReport& report) {
  std::vector<const StepResult*> steps;
  for (const StepResult& step : report.steps) {
    if (step.tally.Latency().count() == 0 || (report.max_p99 && !step.plan.rate)) continue;
    steps.push_back(&step);
  }
  std::ranges::stable_sort(steps, {}, [](const StepResult* step) {
    return step->plan.rate.value_or(step->plan.concurrency);
  });
  return steps;
}

void DrawSeries(std::string& svg, const Axes& axes, std::span<const StepResult* const> steps,
                size_t series) {
  const auto& [name, percent] = kPercentiles[series];
  std::string points;
  std::string dots;
  for (const StepResult* step : steps) {
    const Seconds latency = step->tally.Latency().Percentile(percent);
    const double x = axes.X(step->Throughput());
    const double y = axes.Y(latency);
    StrAppendFormat(&points, "%.1f,%.1f ", x, y);
    StrAppendFormat(&dots,
                    "<circle%s cx=\"%.1f\" cy=\"%.1f\" r=\"4.5\"><title>%s: %s calls/s, %s %s"
                    "</title></circle>\n",
                    load::ClientBottleneck(*step) ? R"( class="hollow")" : "", x, y,
                    DescribeLoad(step->plan), FormatRate(step->Throughput()), name,
                    FormatDuration(latency));
  }
  StrAppendFormat(&svg, "<g class=\"s%d\"><polyline points=\"%s\"/>\n%s</g>\n", series, points,
                  dots);
}

}  // namespace

std::string LatencyPlot(const LoadReport& report) {
  const std::vector<const StepResult*> steps = PlottedSteps(report);
  if (steps.empty()) return "";
  double max_throughput = 1;
  std::vector<Seconds> latencies;
  if (report.max_p99) latencies.emplace_back(*report.max_p99);
  for (const StepResult* step : steps) {
    max_throughput = std::max(max_throughput, step->Throughput());
    for (const Percentile& percentile : kPercentiles) {
      latencies.emplace_back(step->tally.Latency().Percentile(percentile.percent));
    }
  }
  const auto [lowest, highest] = std::ranges::minmax(latencies);
  const Axes axes(max_throughput, lowest.count(), highest.count());

  std::string svg = absl::StrFormat(
      R"(<svg viewBox="0 0 %g %g" role="img" aria-label="Latency against throughput">)", kWidth,
      kHeight);
  axes.Draw(svg);
  if (report.max_p99) {
    const double y = axes.Y(*report.max_p99);
    StrAppendFormat(&svg, R"(<path class="target" d="M%g %.1fH%g"/>)", kLeft, y, kRight);
    Axes::Label(svg, kLeft + 8, y + 17, "start", "p99 target: " + FormatDuration(*report.max_p99));
  }
  for (size_t series = 0; series < std::size(kPercentiles); ++series) {
    DrawSeries(svg, axes, steps, series);
  }
  return svg + "</svg>\n";
}

}  // namespace sparseops::cli
