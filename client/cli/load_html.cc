// Renders a load report as an HTML page.
#include "client/cli/load_report.h"

#include "absl/strings/str_replace.h"
#include "client/load/bottleneck.h"

namespace sparseops::cli {
namespace {

using load::StepResult;

constexpr char kHead[] = R"html(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1c2330; --dim: #5d6779;
  --rule: #e2e5eb; --best: #eaf3fb; --s0: #0072b2; --s1: #009e73; --s2: #d55e00; --s3: #a6559d }
@media (prefers-color-scheme: dark) {
  :root { --page: #12151b; --card: #1b2029; --ink: #e6e9ef; --dim: #9aa4b5; --rule: #2e3542;
    --best: #1f3042; --s0: #56b4e9; --s1: #3cc9a0; --s2: #f5923e; --s3: #d896d0 } }
body { max-width: 920px; margin: 0 auto; padding: 32px 16px; background: var(--page);
  color: var(--ink); font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 26px }
h2 { margin: 0 0 10px; font-size: 16px }
p, ul { margin: 4px 0 }
ul { padding-left: 20px }
section, .figures div { margin-top: 16px; padding: 16px 20px; background: var(--card);
  border: 1px solid var(--rule); border-radius: 8px; overflow-x: auto }
.lead { font-size: 17px }
.dim, th, .figures div { color: var(--dim) }
p.dim { font-size: 13px }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); gap: 0 16px }
.figures b { display: block; font-size: 26px; color: var(--ink) }
.warnings { border-left: 4px solid var(--s2); font-size: 14px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th { font-weight: 500; white-space: nowrap }
.setup th { padding: 2px 24px 2px 0; text-align: left; vertical-align: top }
.steps { width: 100%; white-space: nowrap; font-size: 14px }
.steps th, .steps td { padding: 6px 10px; text-align: right }
.steps td { border-top: 1px solid var(--rule) }
.steps tr > :last-child { padding-left: 20px; text-align: left; color: var(--dim) }
.best { background: var(--best); font-weight: 600 }
.s0 { color: var(--s0) } .s1 { color: var(--s1) } .s2 { color: var(--s2) } .s3 { color: var(--s3) }
.legend span { margin-right: 16px; font-size: 14px; white-space: nowrap }
svg { display: block; min-width: 600px }
svg text { fill: var(--dim); font-size: 13px }
.grid { stroke: var(--rule) }
.target { stroke: var(--s2); stroke-dasharray: 6 5 }
polyline { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round }
circle { fill: currentColor; stroke: currentColor; stroke-width: 2 }
circle.hollow { fill: var(--card) }
</style>
)html";

// Wraps markup in an element. `open` is the element's name, and may be followed by attributes.
std::string Wrap(std::string_view open, std::string_view markup) {
  return Cat("<", open, ">", markup, "</", open.substr(0, open.find(' ')), ">\n");
}

// Escapes text, and wraps it in an element.
std::string Text(std::string_view open, std::string_view text) {
  return Wrap(open, absl::StrReplaceAll(Printable(text), {{"&", "&amp;"}, {"<", "&lt;"}}));
}

std::string Section(std::string_view title, std::string_view markup) {
  return markup.empty() ? "" : Wrap("section", Cat(Text("h2", title), markup));
}

// Shows the best step's headline numbers.
std::string Figures(const LoadReport& report) {
  const StepResult* best = report.Best();
  if (best == nullptr) return "";
  const load::Histogram latency = best->tally.Latency();
  const TextRows figures = {
      {FormatRate(best->Throughput()), "calls a second"},
      {FormatRate(best->Throughput() * report.workload.KeysPerCall() / 1e6) + " M",
       "keys a second"},
      {FormatDuration(latency.Percentile(50)), "p50"},
      {FormatDuration(latency.Percentile(99)), "p99"}};
  std::string markup;
  for (const auto& figure : figures) {
    markup += Wrap("div", Text("b", figure[0]) + Text("span", figure[1]));
  }
  return Wrap("div class=figures", markup);
}

std::string Plot(const LoadReport& report) {
  const std::string svg = LatencyPlot(report);
  if (svg.empty()) return "";
  std::string legend;
  for (size_t series = 0; series < std::size(kPercentiles); ++series) {
    legend += Text(Cat("span class=s", series), Cat("● ", kPercentiles[series].name));
  }
  if (std::ranges::any_of(report.steps, [](const StepResult& step) {
        return load::ClientBottleneck(step).has_value();
      })) {
    legend += Text("span class=dim", "○ the client was the bottleneck");
  }
  const load::StepPlan& plan = report.steps.back().plan;
  const char* method =
      plan.rate ? "Open loop: calls fall due at random whatever the server does, and each is timed "
                  "from when it was due."
                : "Closed loop: each caller waits for its reply, so a stall holds up few calls and "
                  "the tail looks better than users would find it.";
  return Cat(Wrap("p class=legend", legend), svg, Text("p class=dim", method));
}

std::string Row(std::string_view open, std::string_view cell,
                const std::vector<std::string>& texts) {
  std::string markup;
  for (const std::string& text : texts) markup += Text(cell, text);
  return Wrap(open, markup);
}

std::string Steps(const LoadReport& report) {
  const StepResult* best = report.Best();
  std::string rows = Row("tr", "th", StepColumns());
  for (const StepResult& step : report.steps) {
    rows += Row(&step == best ? "tr class=best" : "tr", "td", StepCells(report, step));
  }
  return Wrap("table class=steps", rows);
}

std::string WarningList(const LoadReport& report) {
  std::string items;
  for (const std::string& warning : Warnings(report)) items += Text("li", warning);
  if (items.empty()) return "";
  return Wrap("section class=warnings", Text("h2", "Warnings") + Wrap("ul", items));
}

std::string SetupTable(const LoadReport& report) {
  std::string rows;
  for (const auto& row : Setup(report)) rows += Wrap("tr", Text("th", row[0]) + Text("td", row[1]));
  return Wrap("table class=setup", rows);
}

}  // namespace

std::string ToHtml(const LoadReport& report) {
  const std::string& preset = report.workload.preset;
  const std::string title = Cat("Load test", preset.empty() ? "" : ": ", preset);
  return Cat(kHead, Text("title", title), Text("h1", title),
             Text("p class=dim", Cat("sparseops " SPARSEOPS_VERSION ", ", report.started)),
             Text("p class=lead", Conclusion(report)), Figures(report),
             Section("Latency against throughput", Plot(report)), Section("Steps", Steps(report)),
             WarningList(report), Section("Setup", SetupTable(report)), "</html>\n");
}

}  // namespace sparseops::cli
