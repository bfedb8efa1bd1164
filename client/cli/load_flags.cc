#include "client/cli/load_flags.h"

#include "client/cli/table_flags.h"
#include "client/cli/text.h"
#include "client/load/tables.h"

namespace sparseops::cli {
namespace {

using load::Workload;

std::vector<std::string> PresetNames() { return Collect(load::Presets(), &Workload::preset); }

// Parses numbers that are separated by commas.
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

absl::StatusOr<Workload> PresetWorkload(Workload workload, const LoadFlags& flags) {
  if (flags.allow_updates) return Invalid("--allow-updates is only for --table and --all-tables");
  workload.dtype = flags.dtype.value_or(workload.dtype);
  const int64_t max_rows = flags.max_rows.value_or(INT64_MAX);
  for (Workload::Table& table : workload.tables) table.rows = std::min(table.rows, max_rows);
  return workload;
}

absl::StatusOr<Workload> ServerTablesWorkload(const LoadFlags& flags,
                                              const client::Client& client) {
  if (flags.dtype) return Invalid("--dtype is only for --preset");
  const bool updates = flags.updates > 0;
  if (updates && !flags.allow_updates) {
    return Invalid("updates would train the server's own tables on random gradients, for good; ",
                   "use a --preset, or add --allow-updates");
  }
  std::vector<client::TableInfo> tables;
  if (flags.all_tables) {
    ASSIGN_OR_RETURN(tables, client.ListTables());
    if (tables.empty()) return absl::NotFoundError("the server has no tables; use a --preset");
  }
  for (const std::string& name : flags.tables) {
    ASSIGN_OR_RETURN(tables.emplace_back(), client.GetTable(name));
  }
  Workload workload = {.batch = 128};
  for (const client::TableInfo& info : tables) {
    if (updates && (info.read_only || !info.spec.optimizer)) {
      return absl::FailedPreconditionError(
          Cat("the table ", Quoted(info.name), " is read-only or has no optimizer"));
    }
    ASSIGN_OR_RETURN(workload.tables.emplace_back(),
                     load::DescribeTable(client, info, flags.max_rows));
    workload.tables.back().bag = 8;
  }
  return workload;
}

}  // namespace

std::vector<Flag> BindLoadFlags(LoadFlags& flags) {
  return {
      {"--preset", StoreChoice<size_t>(flags.preset, PresetNames()), "NAME",
       Cat("Make tables for the test, then drop them: ", Join(PresetNames()))},
      {"--table", AppendText(flags.tables), "NAME", "Use this table of the server's. Repeatable",
       Flag::Count::kAny},
      {"--all-tables", StoreSwitch(flags.all_tables), "", "Use all of the server's tables"},
      {"--concurrency", StoreParsed(flags.concurrencies, ParseList<int>, 1, 1024), "N[,N...]",
       "Calls in flight, a step for each. Default: 1,2,4,8,16; with --rate or --max-p99, 32"},
      {"--rate", StoreParsed(flags.rates, ParseList<double>, 0.01, 1e6), "R[,R...]",
       "Open loop: Poisson arrivals at R calls a second, a step for each"},
      {"--max-p99", StoreNumber<double>(flags.max_p99_ms, 1e-3, 1e6), "MS",
       "Search for the highest rate whose p99 is at most this"},
      {"--duration", StoreNumber<double>(flags.duration, 0.01, 1e6), "SECONDS",
       "Measured in each step. Default: 5"},
      {"--warmup", StoreNumber<double>(flags.warmup, 0, 1e6), "SECONDS",
       "Not measured, before each step. Default: 1"},
      {"--batch", StoreNumber<int64_t>(flags.batch, 1, 1 << 20), "N",
       "Samples in a call. Default: the preset's, or 128"},
      {"--bag", StoreNumber<int64_t>(flags.bag, 1, 1 << 16), "N",
       "Keys for each sample and table. Default: the preset's, or 8"},
      {"--rows", StoreNumber<int64_t>(flags.max_rows, 1, int64_t{1} << 40), "N",
       "Use at most this many keys of each table"},
      {"--keys", StoreChoice<bool>(flags.power_law, {"uniform", "power-law"}), "LAW",
       "uniform or power-law. Default: the preset's, or uniform"},
      {"--alpha", StoreNumber<double>(flags.alpha, 0, 10), "A",
       "Draw keys by a power law with this exponent. Default: 1.05"},
      {"--updates", StoreNumber<double>(flags.updates, 0, 1), "SHARE",
       "Of the calls, from 0 to 1. Default: the preset's, or 0"},
      {"--allow-updates", StoreSwitch(flags.allow_updates), "",
       "Let --updates change the server's own tables"},
      RowTypeFlag(flags.dtype, "float32. For a preset"),
      {"--seed", StoreNumber<uint64_t>(flags.seed), "N",
       "For the keys and the arrivals. Default: 0"},
      {"--html", StoreText(flags.html), "FILE", "Also write a report with a plot"},
  };
}

absl::StatusOr<LoadPlan> MakeLoadPlan(const LoadFlags& flags) {
  LoadPlan plan;
  if (flags.max_p99_ms) {
    if (!flags.rates.empty())
      return Invalid("--rate cannot go with --max-p99, which chooses rates");
    plan.max_p99 = ToNanos(*flags.max_p99_ms / 1e3);
  }
  const bool open_loop = plan.max_p99 || !flags.rates.empty();
  std::vector<int> concurrencies = flags.concurrencies;
  if (concurrencies.empty())
    concurrencies = open_loop ? std::vector{32} : std::vector{1, 2, 4, 8, 16};
  if (open_loop && concurrencies.size() > 1) {
    return Invalid("--concurrency takes one number with --rate or --max-p99");
  }
  for (const int concurrency : concurrencies) {
    load::StepPlan step = {.concurrency = concurrency,
                           .warmup = ToNanos(flags.warmup),
                           .duration = ToNanos(flags.duration),
                           .seed = flags.seed};
    if (flags.rates.empty()) plan.steps.push_back(step);
    for (const double rate : flags.rates) plan.steps.emplace_back(step).rate = rate;
  }
  return plan;
}

absl::StatusOr<Workload> MakeWorkload(const LoadFlags& flags, const client::Client& client) {
  if (flags.preset.has_value() + !flags.tables.empty() + flags.all_tables != 1) {
    return Invalid("give one of --preset (", Join(PresetNames()), "), --table and --all-tables");
  }
  ASSIGN_OR_RETURN(Workload workload, flags.preset
                                          ? PresetWorkload(load::Presets()[*flags.preset], flags)
                                          : ServerTablesWorkload(flags, client));
  if (flags.power_law == false && flags.alpha) return Invalid("--alpha is not for uniform keys");
  if (flags.power_law) workload.alpha = *flags.power_law ? load::kDlrmAlpha : 0;
  workload.alpha = flags.alpha.value_or(workload.alpha);
  workload.updates = flags.updates.value_or(workload.updates);
  workload.batch = flags.batch.value_or(workload.batch);
  for (Workload::Table& table : workload.tables) table.bag = flags.bag.value_or(table.bag);
  workload.pooled = workload.pooled || flags.bag;
  return workload;
}

}  // namespace sparseops::cli
