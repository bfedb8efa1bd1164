#include "client/cli/load_flags.h"

#include "client/cli/table_flags.h"
#include "client/cli/text.h"
#include "client/load/tables.h"

namespace sparseops::cli {
namespace {

using load::Workload;

constexpr int kMaxConcurrency = 1024;
constexpr int64_t kMaxBatch = 1 << 20;
constexpr int64_t kMaxBag = 1 << 16;

std::vector<std::string> PresetNames() {
  std::vector<std::string> names;
  for (const Workload& preset : load::Presets()) names.push_back(preset.preset);
  return names;
}

template <typename T>
absl::StatusOr<std::vector<T>> ParseList(std::string_view flag, std::string_view text, T low,
                                         T high) {
  std::vector<T> values;
  for (const std::string& item : Split(text, ",")) {
    ASSIGN_OR_RETURN(values.emplace_back(), ParseNumber(flag, item, low, high));
  }
  if (values.empty()) return Invalid(flag, " has no values");
  return values;
}

load::Nanos ToNanos(double seconds) {
  return std::chrono::round<load::Nanos>(load::Seconds(seconds));
}

absl::StatusOr<Workload> ReadPreset(const Arguments& arguments, std::optional<int64_t> max_rows) {
  RETURN_IF_ERROR(arguments.Forbid({"--allow-updates"}, "is only for --table and --all-tables"));
  const std::vector<std::string> names = PresetNames();
  ASSIGN_OR_RETURN(const size_t index,
                   ParseChoice("--preset", arguments.Text("--preset"),
                               std::vector<std::string_view>(names.begin(), names.end())));
  Workload workload = load::Presets()[index];
  workload.dtype = arguments.Text("--dtype", workload.dtype);
  for (Workload::Table& table : workload.tables) {
    table.rows = std::min(table.rows, max_rows.value_or(table.rows));
  }
  return workload;
}

absl::StatusOr<Workload> ReadOwnTables(const Arguments& arguments, const client::Client& client,
                                       std::optional<int64_t> max_rows, bool updates) {
  RETURN_IF_ERROR(arguments.Forbid({"--dtype"}, "is only for --preset"));
  if (updates && !arguments.Has("--allow-updates")) {
    return Invalid("updates would train the server's own tables on random gradients, for good; ",
                   "use a --preset, or add --allow-updates");
  }
  std::vector<client::TableInfo> tables;
  if (arguments.Has("--all-tables")) {
    ASSIGN_OR_RETURN(tables, client.ListTables());
    if (tables.empty()) return absl::NotFoundError("the server has no tables; use a --preset");
  }
  for (const std::string& name : arguments.All("--table")) {
    ASSIGN_OR_RETURN(tables.emplace_back(), client.GetTable(name));
  }
  Workload workload = {.batch = 128};
  for (const client::TableInfo& info : tables) {
    if (updates && (info.read_only || !info.spec.optimizer)) {
      return absl::FailedPreconditionError(
          Cat("the table ", Quoted(info.name), " is read-only or has no optimizer"));
    }
    ASSIGN_OR_RETURN(workload.tables.emplace_back(), load::DescribeTable(client, info, max_rows));
    workload.tables.back().bag = 8;
  }
  return workload;
}

absl::Status ReadKeys(const Arguments& arguments, Workload& workload) {
  if (arguments.Has("--keys")) {
    constexpr std::string_view kLaws[] = {"uniform", "power-law"};
    ASSIGN_OR_RETURN(const size_t law, ParseChoice("--keys", arguments.Text("--keys"), kLaws));
    if (law == 0) RETURN_IF_ERROR(arguments.Forbid({"--alpha"}, "is not for uniform keys"));
    workload.alpha = law == 0 ? 0 : load::kDlrmAlpha;
  }
  RETURN_IF_ERROR(arguments.Read("--alpha", workload.alpha, 0.0, 10.0));
  RETURN_IF_ERROR(arguments.Read("--batch", workload.batch, 1, kMaxBatch));
  for (Workload::Table& table : workload.tables) {
    RETURN_IF_ERROR(arguments.Read("--bag", table.bag, 1, kMaxBag));
  }
  workload.pooled = workload.pooled || arguments.Has("--bag");
  return absl::OkStatus();
}

}  // namespace

std::vector<Parameter> LoadFlags() {
  return {
      {"--preset", "NAME", Cat("Make tables for the test, then drop them: ", Join(PresetNames()))},
      {"--table", "NAME", "Use this table of the server's. Repeatable", Parameter::Count::kAny},
      {"--all-tables", "", "Use all of the server's tables"},
      {"--concurrency", "N[,N...]",
       "Calls in flight, a step for each. Default: 1,2,4,8,16; with --rate or --max-p99, 32"},
      {"--rate", "R[,R...]", "Open loop: Poisson arrivals at R calls a second, a step for each"},
      {"--max-p99", "MS", "Search for the highest rate whose p99 is at most this"},
      {"--duration", "SECONDS", "Measured in each step. Default: 5"},
      {"--warmup", "SECONDS", "Not measured, before each step. Default: 1"},
      {"--batch", "N", "Samples in a call. Default: the preset's, or 128"},
      {"--bag", "N", "Keys for each sample and table. Default: the preset's, or 8"},
      {"--rows", "N", "Use at most this many keys of each table"},
      {"--keys", "LAW", "uniform or power-law. Default: the preset's, or uniform"},
      {"--alpha", "A", "Draw keys by a power law with this exponent. Default: 1.05"},
      {"--updates", "SHARE", "Of the calls, from 0 to 1. Default: the preset's, or 0"},
      {"--allow-updates", "", "Let --updates change the server's own tables"},
      RowTypeFlag("float32. For a preset"),
      {"--seed", "N", "For the keys and the arrivals. Default: 0"},
      {"--html", "FILE", "Also write a report with a plot"},
  };
}

absl::StatusOr<LoadPlan> ReadLoadPlan(const Arguments& arguments) {
  double duration = 5;
  double warmup = 1;
  load::StepPlan step;
  RETURN_IF_ERROR(arguments.Read("--duration", duration, 0.01, 1e6));
  RETURN_IF_ERROR(arguments.Read("--warmup", warmup, 0.0, 1e6));
  RETURN_IF_ERROR(arguments.Read("--seed", step.seed));
  step.duration = ToNanos(duration);
  step.warmup = ToNanos(warmup);

  LoadPlan plan;
  std::optional<double> max_p99;
  RETURN_IF_ERROR(arguments.Read("--max-p99", max_p99, 1e-3, 1e6));
  if (max_p99) {
    RETURN_IF_ERROR(arguments.Forbid({"--rate"}, "cannot go with --max-p99, which chooses rates"));
    plan.max_p99 = ToNanos(*max_p99 / 1e3);
  }
  const bool open = max_p99 || arguments.Has("--rate");
  ASSIGN_OR_RETURN(
      const std::vector<int> concurrencies,
      ParseList("--concurrency", arguments.Text("--concurrency", open ? "32" : "1,2,4,8,16"), 1,
                kMaxConcurrency));
  if (open && concurrencies.size() > 1) {
    return Invalid("--concurrency takes one number with --rate or --max-p99");
  }
  for (const int concurrency : concurrencies) {
    step.concurrency = concurrency;
    if (!arguments.Has("--rate")) plan.steps.push_back(step);
  }
  if (!arguments.Has("--rate")) return plan;
  ASSIGN_OR_RETURN(const std::vector<double> rates,
                   ParseList("--rate", arguments.Text("--rate"), 0.01, 1e6));
  for (const double rate : rates) {
    step.rate = rate;
    plan.steps.push_back(step);
  }
  return plan;
}

absl::StatusOr<Workload> ReadWorkload(const Arguments& arguments, const client::Client& client) {
  if (arguments.Has("--preset") + arguments.Has("--table") + arguments.Has("--all-tables") != 1) {
    return Invalid("give one of --preset (", Join(PresetNames()), "), --table and --all-tables");
  }
  std::optional<int64_t> max_rows;
  std::optional<double> updates;
  RETURN_IF_ERROR(arguments.Read("--rows", max_rows, 1, int64_t{1} << 40));
  RETURN_IF_ERROR(arguments.Read("--updates", updates, 0.0, 1.0));
  ASSIGN_OR_RETURN(Workload workload,
                   arguments.Has("--preset")
                       ? ReadPreset(arguments, max_rows)
                       : ReadOwnTables(arguments, client, max_rows, updates > 0));
  workload.updates = updates.value_or(workload.updates);
  RETURN_IF_ERROR(ReadKeys(arguments, workload));
  return workload;
}

}  // namespace sparseops::cli
