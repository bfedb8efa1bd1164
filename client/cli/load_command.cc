// The command `load`, which runs a load test and reports on it.
#include "absl/time/clock.h"
#include "client/cli/command.h"
#include "client/cli/load_flags.h"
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

// Runs a test's steps, and adds each to the report as it ends. The report must outlive it.
class LoadTest {
 public:
  LoadTest(LoadReport& report, bool print_steps)
      : report_(report),
        print_steps_(print_steps),
        traffic_(report.workload, report.first_step.seed) {}

  // Gives each caller a connection of its own, and opens it with a first call.
  absl::Status AddCallers(const std::string& address, client::ClientOptions options, int count) {
    options.retry = false;      // a retry would hide an error and add to the load
    options.poll = count == 1;  // a polling thread would starve others on its core
    for (int i = 0; i < count; ++i) {
      ASSIGN_OR_RETURN(Client client, Client::Connect(address, options));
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
      ProgressBar bar(DescribeLoad(plan));
      return load::RunStep(plan, callers_, Interrupted, [&](double share) { bar.Show(share); });
    }();
    RETURN_IF_ERROR(CheckNotInterrupted());
    report_.steps.push_back(std::move(result));
    return print_steps_ ? Print(FormatStep(report_, report_.steps.back())) : absl::OkStatus();
  }

  // Searches for the highest rate within the target, starting from the closed loop that has run.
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

// Gives an error about the report's file a neutral code. The exit codes for NOT_FOUND and
// PERMISSION_DENIED would blame a table or the token.
absl::Status AsReportError(const absl::Status& status) {
  return status.ok() ? status : absl::FailedPreconditionError(status.message());
}

absl::Status WriteReport(const GlobalFlags& global, const LoadFlags& flags,
                         const LoadReport& report) {
  if (report.steps.empty()) return absl::OkStatus();
  absl::Status status = Print(global, FormatFindings(report), ToJson(report));
  if (flags.html) status.Update(AsReportError(WriteFile(*flags.html, ToHtml(report))));
  return status;
}

absl::Status Load(const GlobalFlags& global, const LoadFlags& flags) {
  ASSIGN_OR_RETURN(const LoadPlan plan, MakeLoadPlan(flags));
  ASSIGN_OR_RETURN(const client::ClientOptions options, ClientOptionsOf(global));
  ASSIGN_OR_RETURN(const Client client, Client::Connect(global.address, options));
  if (flags.html) RETURN_IF_ERROR(AsReportError(CheckWritable(*flags.html)));
  LoadReport report = {
      .addresses = ShardAddresses(global),
      .started = absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::Now(), absl::UTCTimeZone()),
      .first_step = plan.steps[0],
      .max_p99 = plan.max_p99};
  ASSIGN_OR_RETURN(report.workload, MakeWorkload(flags, client));
  const int callers = std::ranges::max(plan.steps, {}, &StepPlan::concurrency).concurrency;
  RETURN_IF_ERROR(load::CheckSize(report.workload, callers));
  // If the server is down, fail now. A failed creation would warn that tables may be left.
  RETURN_IF_ERROR(client.ListTables().status());

  // The preset's tables must be dropped even after a signal, so their client ignores signals.
  client::ClientOptions uninterruptible = options;
  uninterruptible.interrupted = nullptr;
  ASSIGN_OR_RETURN(Client scratch_client, Client::Connect(global.address, uninterruptible));
  load::ScratchTables scratch(std::move(scratch_client));
  absl::Status status = [&] {
    if (!report.workload.preset.empty()) RETURN_IF_ERROR(CreateTables(scratch, report.workload));
    LoadTest test(report, /*print_steps=*/!global.json);
    RETURN_IF_ERROR(test.AddCallers(global.address, options, callers));
    return test.Run(plan);
  }();
  report.interrupted = Interrupted();
  status.Update(WriteReport(global, flags, report));
  if (absl::Status dropped = scratch.DropAll(); !dropped.ok()) {
    if (status.ok() && !Interrupted()) return dropped;
    // The earlier failure or the signal decides the exit code, but the user must hear of this too.
    PrintError(std::string(dropped.message()));
  }
  return status;
}

}  // namespace

Command LoadCommand() {
  const auto flags = std::make_shared<LoadFlags>();
  return {"load", "Measure throughput and latency", BindLoadFlags(*flags),
          "  sparseops load --preset rank-128 --html report.html\n"
          "  sparseops load --table ads --keys power-law --rate 500,1000,2000\n"
          "  sparseops load --preset rank-1 --updates 0.1 --max-p99 2",
          RunWith(Load, flags)};
}

}  // namespace sparseops::cli
