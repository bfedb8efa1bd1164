// status, tables, create, alter, rename and drop.
#include <set>

#include "client/cli/global_flags.h"
#include "client/cli/table_flags.h"
#include "client/cli/table_text.h"
#include "client/cli/terminal.h"
#include "client/cli/text.h"

namespace sparseops::cli {
namespace {

using client::Client;
using client::TableInfo;
using Count = Parameter::Count;

absl::Status Status(const Arguments& arguments) {
  ASSIGN_OR_RETURN(Destination destination, ReadDestination(arguments));
  destination.options.retry = false;
  ASSIGN_OR_RETURN(const Client client, destination.Connect());
  // A server that is not serving refuses this too, so it shows that calls work with these flags.
  ASSIGN_OR_RETURN(const std::vector<TableInfo> tables, client.ListTables());
  int64_t rows = 0;
  int64_t bytes = 0;
  std::string notes;
  Json::Members disagreements;
  Json::Members lags;
  for (const TableInfo& table : tables) {
    rows += table.size;
    bytes += table.bytes;
    if (!table.disagreement.empty()) {
      disagreements.emplace_back(table.name, table.disagreement);
      notes += Cat("table ", Quoted(table.name), ": ", table.disagreement, "\n");
    } else if (table.lag > 0) {
      lags.emplace_back(table.name, table.lag);
      notes += Cat("table ", Quoted(table.name), ": ", FormatCount(table.lag, "change"),
                   " on some shards only, under way or left by a writer that stopped\n");
    }
  }
  const std::vector<std::string>& addresses = destination.addresses;
  RETURN_IF_ERROR(Print(arguments,
                        Cat(Printable(Join(addresses)), addresses.size() == 1 ? " is" : " are",
                            " serving ", FormatCount(std::ssize(tables), "table"), ": ",
                            FormatCount(rows, "row"), " in ", FormatBytes(bytes), "\n", notes),
                        Json::Object({{"serving", true},
                                      {"addresses", Json::Array(addresses, std::identity())},
                                      {"tables", tables.size()},
                                      {"rows", rows},
                                      {"bytes", bytes},
                                      {"disagreements", Json::Object(disagreements)},
                                      {"lags", Json::Object(lags)}})));
  if (disagreements.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      Cat("the shards disagree about ", FormatCount(std::ssize(disagreements), "table")));
}

absl::Status Tables(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Client client, Connect(arguments));
  if (arguments.Has("NAME")) {
    ASSIGN_OR_RETURN(const TableInfo table, client.GetTable(arguments.Text("NAME")));
    return Print(arguments, Describe(table), ToJson(table));
  }
  ASSIGN_OR_RETURN(const std::vector<TableInfo> tables, client.ListTables());
  return Print(arguments, FormatTables(tables), Json::Array(tables, ToJson));
}

absl::Status Create(const Arguments& arguments) {
  client::TableSpec spec = {.dtype = arguments.Text("--dtype", "float32")};
  RETURN_IF_ERROR(arguments.Read("--dim", spec.dim));
  RETURN_IF_ERROR(arguments.Read("--rows", spec.rows));
  RETURN_IF_ERROR(arguments.Read("--max-rows", spec.max_rows));
  RETURN_IF_ERROR(arguments.Read("--ttl", spec.ttl));
  RETURN_IF_ERROR(arguments.Read("--admit-after", spec.admit_after));
  ASSIGN_OR_RETURN(spec.optimizer, ReadOptimizer(arguments));
  ASSIGN_OR_RETURN(spec.init, ReadInitializer(arguments));
  ASSIGN_OR_RETURN(spec.defaults, ReadDefaults(arguments));
  const client::CreateOptions options = {.device = arguments.Text("--device"),
                                         .exist_ok = arguments.Has("--exist-ok")};
  ASSIGN_OR_RETURN(const Client client, Connect(arguments));
  ASSIGN_OR_RETURN(const TableInfo table,
                   client.CreateTable(arguments.Text("NAME"), spec, options));
  return Print(arguments, Describe(table), ToJson(table));
}

template <typename T>
absl::Status ReadLimit(const Arguments& arguments, const std::string& flag,
                       std::variant<std::monostate, client::NoLimit, T>& limit) {
  if (!arguments.Has(flag)) return absl::OkStatus();
  limit = client::NoLimit();
  if (arguments.Text(flag) == "none") return absl::OkStatus();
  return arguments.Read(flag, limit.template emplace<T>());
}

absl::Status Alter(const Arguments& arguments) {
  const std::vector<std::string> flags = {"--optimizer",   "--max-rows", "--ttl",
                                          "--admit-after", "--pooling",  "--padding-key",
                                          "--missing"};
  if (std::ranges::none_of(flags, [&](const std::string& flag) { return arguments.Has(flag); })) {
    return Invalid("give at least one of ", Join(flags));
  }
  client::TableChanges changes;
  ASSIGN_OR_RETURN(changes.optimizer, ReadOptimizer(arguments));
  RETURN_IF_ERROR(ReadLimit(arguments, "--max-rows", changes.max_rows));
  RETURN_IF_ERROR(ReadLimit(arguments, "--ttl", changes.ttl));
  RETURN_IF_ERROR(arguments.Read("--admit-after", changes.admit_after));
  ASSIGN_OR_RETURN(const client::LookupDefaults defaults, ReadDefaults(arguments));
  if (arguments.Has("--pooling")) changes.pooling = defaults.pooling;
  if (arguments.Has("--padding-key")) changes.padding_key = client::NoLimit();
  if (defaults.padding_key) changes.padding_key = *defaults.padding_key;
  if (arguments.Has("--missing")) changes.missing = defaults.missing;
  ASSIGN_OR_RETURN(const Client client, Connect(arguments));
  ASSIGN_OR_RETURN(const TableInfo table, client.AlterTable(arguments.Text("NAME"), changes));
  return Print(arguments, Describe(table), ToJson(table));
}

absl::Status Rename(const Arguments& arguments) {
  const std::string name = arguments.Text("NAME");
  const std::string new_name = arguments.Text("NEW_NAME");
  ASSIGN_OR_RETURN(const Client client, Connect(arguments));
  RETURN_IF_ERROR(client.RenameTable(name, new_name, {arguments.Has("--replace")}).status());
  return Print(arguments, Cat("renamed ", Printable(name), " to ", Printable(new_name), "\n"),
               Json::Object({{"renamed", name}, {"to", new_name}}));
}

absl::Status Drop(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Client client, Connect(arguments));
  // A mistyped name stops the command before anything is gone.
  std::set<std::string> names;
  ASSIGN_OR_RETURN(const std::vector<TableInfo> tables, client.ListTables());
  for (const std::string& name : arguments.All("NAME")) {
    const auto table = std::ranges::find(tables, name, &TableInfo::name);
    if (table == tables.end()) {
      if (arguments.Has("--missing-ok")) continue;
      return absl::NotFoundError(Cat("there is no table ", Quoted(name)));
    }
    if (table->read_only) {
      return absl::FailedPreconditionError(Cat("the table ", Quoted(name), " is read-only"));
    }
    names.insert(name);
  }
  for (const std::string& name : names) {
    RETURN_IF_ERROR(client.DropTable(name).status());
    if (!arguments.Has("--json")) RETURN_IF_ERROR(Print(Cat("dropped ", Printable(name), "\n")));
  }
  return Print(arguments, "", Json::Object({{"dropped", Json::Array(names, std::identity())}}));
}

Parameter NameArgument() { return {"NAME", "", "The table", Count::kRequired}; }

Parameter MaxRowsFlag(const std::string& value) {
  return {"--max-rows", value, "Beyond this, evict the least recently changed rows"};
}

Parameter TtlFlag(const std::string& value) {
  return {"--ttl", value, "Evict a row this long after its last change"};
}

Parameter AdmitFlag() {
  return {"--admit-after", "N", "A key gets a row once updates have named it this often"};
}

}  // namespace

Command StatusCommand() {
  return {"status",
          "Exit with 0 if the servers serve and their shards agree, and say what they hold",
          {},
          "  sparseops status --address 127.0.0.1:50051",
          Status};
}

Command TablesCommand() {
  return {"tables",
          "List the tables, or show one in full",
          {{"NAME", "", "The table to show"}},
          "  sparseops tables\n  sparseops tables ads --json",
          Tables};
}

Command CreateCommand() {
  return {"create",
          "Create a table",
          {NameArgument(),
           {"--dim", "N", "Values in a row", Count::kRequired},
           {"--rows", "N", "Keys are 0 to N-1. Default: any 64-bit key"},
           RowTypeFlag("float32"),
           OptimizerFlag(),
           {"--init", "KIND:NAME=VALUE,...",
            "zeros, uniform:low=A,high=B[,seed=N] or normal:std=S[,seed=N]. Default: zeros"},
           MaxRowsFlag("N"),
           TtlFlag("SECONDS"),
           AdmitFlag(),
           PoolingFlag(),
           PaddingKeyFlag(),
           MissingFlag(),
           DeviceFlag(),
           {"--exist-ok", "", "Accept a table of that name with the same settings"}},
          "  sparseops create ads --dim 16 --optimizer ftrl:lr=0.1,l1=0.01\n"
          "  sparseops create items --dim 64 --rows 100000 --init normal:std=0.01",
          Create};
}

Command AlterCommand() {
  return {"alter",
          "Change a table's optimizer settings, limits or defaults",
          {NameArgument(), OptimizerFlag(), MaxRowsFlag("N|none"), TtlFlag("SECONDS|none"),
           AdmitFlag(), PoolingFlag("|none"), PaddingKeyFlag("|none"), MissingFlag("|none")},
          "  sparseops alter ads --optimizer ftrl:lr=0.05,l1=0.01 --ttl none",
          Alter};
}

Command RenameCommand() {
  return {"rename",
          "Give a table another name, at one moment",
          {NameArgument(),
           {"NEW_NAME", "", "Its new name", Count::kRequired},
           {"--replace", "", "Drop a table that has the new name"}},
          "  sparseops rename ads-new ads --replace",
          Rename};
}

Command DropCommand() {
  return {"drop",
          "Delete tables for good",
          {{"NAME", "", "The tables", Count::kSome},
           {"--missing-ok", "", "Pass over names that no table has"}},
          "  sparseops drop ads users",
          Drop};
}

}  // namespace sparseops::cli
