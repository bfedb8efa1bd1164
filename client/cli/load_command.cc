#include "absl/time/clock.h"
#include "client/cli/global_flags.h"
#include "client/cli/load_flags.h"
#include "client/cli/load_html.h"
#include "client/cli/load_json.h"
#include "client/cli/load_report.h"
#include "client/cli/terminal.h"
#include "client/cli/text.h"
#include "client/load/search.h"
#include "client/load/tables.h"
#include "client/load/traffic.h"
#include "common/checkpoint/output_file.h"

namespace sparseops::cli {
namespace {

using client::Client;
using load::StepPlan;

absl::Status CheckNotInterrupted() {
  return Interrupted() ? absl::CancelledError("interrupted") : absl::OkStatus();
}

// Runs steps, and adds each to the report as it ends.
class LoadTest {
 public:
  LoadTest(LoadReport& report, bool print_steps)
      : report_(report), print_steps_(print_steps), traffic_(report.workload, report.seed) {}

  // Each caller has a connection of its own, which a first call opens.
  absl::Status AddCallers(Destination destination, int count) {
    destination.options.retry = false;      // a retry would hide an error and add to the load
    destination.options.poll = count == 1;  // a polling thread would starve others on its core
    for (int i = 0; i < count; ++i) {
      ASSIGN_OR_RETURN(Client client, destination.Connect());
      callers_.push_back(traffic_.NewCaller(std::move(client)));
      callers_.back()->Prepare();
      RETURN_IF_ERROR(callers_.back()->Call());
    }
    return absl::OkStatus();
  }

  absl::Status Run(const LoadPlan& plan) {
    if (print_steps_) RETURN_IF_ERROR(Print(FormatHeading(report_)));
    for (const StepPlan& step : plan.steps) RETURN_IF_ERROR(RunStep(step));
    if (plan.max_p99) return Search(plan.steps[0], *plan.max_p99);
    int64_t errors = 0;
    for (const load::StepResult& step : report_.steps) errors += step.tally.ErrorCount();
    if (errors == 0) return absl::OkStatus();
    return absl::AbortedError(Cat(FormatCount(errors, "call"), " failed"));
  }

 private:
  absl::Status RunStep(const StepPlan& plan) {
    load::StepResult result = [&] {
      ProgressBar bar(LoadOf(plan));
      return load::RunStep(plan, callers_, Interrupted, [&](double share) { bar.Show(share); });
    }();
    RETURN_IF_ERROR(CheckNotInterrupted());
    report_.steps.push_back(std::move(result));
    return print_steps_ ? Print(FormatStep(report_, report_.steps.back())) : absl::OkStatus();
  }

  absl::Status Search(StepPlan plan, load::Nanos max_p99) {
    const double capacity = report_.steps.back().Throughput();
    if (capacity == 0) return absl::AbortedError("no call succeeded within --duration");
    RETURN_IF_ERROR(load::BisectRates(capacity, [&](double rate) -> absl::StatusOr<bool> {
      plan.rate = rate;
      RETURN_IF_ERROR(RunStep(plan));
      return load::MeetsTarget(report_.steps.back(), max_p99);
    }));
    if (report_.Best() != nullptr) return absl::OkStatus();
    return absl::AbortedError(Cat("no rate kept the p99 within ", FormatDuration(max_p99)));
  }

  LoadReport& report_;
  bool print_steps_;
  load::Traffic traffic_;
  std::vector<std::unique_ptr<load::Caller>> callers_;
};

absl::Status CreateTables(load::ScratchTables& scratch, load::Workload& workload) {
  ProgressBar bar("making tables");
  for (size_t i = 0; i < workload.tables.size(); ++i) {
    bar.Show(static_cast<double>(i) / workload.tables.size());
    RETURN_IF_ERROR(CheckNotInterrupted());
    const absl::Status status = scratch.Create(workload, workload.tables[i]);
    if (absl::IsResourceExhausted(status)) {
      return {status.code(), Cat(status.message(), "; --rows makes a preset's tables smaller")};
    }
    RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

// The exit code of NOT_FOUND or PERMISSION_DENIED would blame a table or the token.
absl::Status OfReport(const absl::Status& status) {
  return status.ok() ? status : absl::FailedPreconditionError(status.message());
}

absl::Status WriteReport(const Arguments& arguments, const LoadReport& report) {
  if (report.steps.empty()) return absl::OkStatus();
  absl::Status status = Print(arguments, FormatFindings(report), ToJson(report));
  if (!arguments.Has("--html")) return status;
  status.Update(OfReport(WriteFile(arguments.Text("--html"), ToHtml(report))));
  return status;
}

absl::Status Load(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const LoadPlan plan, ReadLoadPlan(arguments));
  ASSIGN_OR_RETURN(const Destination destination, ReadDestination(arguments));
  if (arguments.Has("--html")) RETURN_IF_ERROR(OfReport(CheckWritable(arguments.Text("--html"))));
  ASSIGN_OR_RETURN(const Client client, destination.Connect());
  LoadReport report = {
      .addresses = destination.addresses,
      .started = absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::Now(), absl::UTCTimeZone()),
      .warmup = plan.steps[0].warmup,
      .duration = plan.steps[0].duration,
      .seed = plan.steps[0].seed,
      .max_p99 = plan.max_p99};
  ASSIGN_OR_RETURN(report.workload, ReadWorkload(arguments, client));
  const int callers = std::ranges::max(plan.steps, {}, &StepPlan::concurrency).concurrency;
  RETURN_IF_ERROR(load::CheckSize(report.workload, callers));
  RETURN_IF_ERROR(client.ListTables().status());  // so that no table is in doubt without a server

  Destination steady = destination;
  steady.options.interrupted = nullptr;
  ASSIGN_OR_RETURN(Client steady_client, steady.Connect());
  load::ScratchTables scratch(std::move(steady_client));
  absl::Status status = [&] {
    if (!report.workload.preset.empty()) RETURN_IF_ERROR(CreateTables(scratch, report.workload));
    LoadTest test(report, /*print_steps=*/!arguments.Has("--json"));
    RETURN_IF_ERROR(test.AddCallers(destination, callers));
    return test.Run(plan);
  }();
  report.interrupted = Interrupted();
  status.Update(WriteReport(arguments, report));
  if (absl::Status dropped = scratch.DropAll(); !dropped.ok()) {
    if (status.ok() && !Interrupted()) return dropped;
    Complain(std::string(dropped.message()));
  }
  return status;
}

}  // namespace

Command LoadCommand() {
  return {"load", "Measure throughput and latency", LoadFlags(),
          "  sparseops load --preset rank-128 --html report.html\n"
          "  sparseops load --table ads --keys power-law --rate 500,1000,2000\n"
          "  sparseops load --preset rank-1 --updates 0.1 --max-p99 2",
          Load};
}

}  // namespace sparseops::cli
