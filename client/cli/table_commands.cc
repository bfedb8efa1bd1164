// The commands `status`, `tables`, `create`, `alter`, `rename` and `drop`.
#include <set>

#include "client/cli/command.h"
#include "client/cli/table_flags.h"
#include "client/cli/table_text.h"
#include "client/cli/terminal.h"
#include "client/cli/text.h"

namespace sparseops::cli {
namespace {

using client::Client;
using client::NoLimit;
using client::TableInfo;
using enum Flag::Count;

absl::Status Status(const GlobalFlags& global) {
  ASSIGN_OR_RETURN(client::ClientOptions options, ClientOptionsOf(global));
  options.retry = false;
  ASSIGN_OR_RETURN(const Client client, Client::Connect(global.address, options));
  // A real call shows more than a health check would: that the address, TLS and token all work.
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
      notes += FormatDisagreement(table);
    } else if (table.lag > 0) {
      lags.emplace_back(table.name, table.lag);
      notes += Cat("table ", Quoted(table.name), ": ", FormatCount(table.lag, "change"),
                   " on some shards only, under way or left by a writer that stopped\n");
    }
  }
  const std::vector<std::string> addresses = ShardAddresses(global);
  RETURN_IF_ERROR(Print(global,
                        Cat(Printable(Join(addresses)), addresses.size() == 1 ? " is" : " are",
                            " serving ", FormatCount(std::ssize(tables), "table"), ": ",
                            FormatCount(rows, "row"), " in ", FormatBytes(bytes), "\n", notes),
                        Json::Object({{"serving", true},
                                      {"addresses", Json::Array(addresses)},
                                      {"tables", tables.size()},
                                      {"rows", rows},
                                      {"bytes", bytes},
                                      {"disagreements", Json::Object(disagreements)},
                                      {"lags", Json::Object(lags)}})));
  if (disagreements.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      Cat("the shards disagree about ", FormatCount(std::ssize(disagreements), "table")));
}

absl::Status PrintTable(const GlobalFlags& global, const absl::StatusOr<TableInfo>& table) {
  return table.ok() ? Print(global, Describe(*table), ToJson(*table)) : table.status();
}

absl::Status Tables(const GlobalFlags& global, const std::optional<std::string>& name) {
  ASSIGN_OR_RETURN(const Client client, Connect(global));
  if (name) return PrintTable(global, client.GetTable(*name));
  ASSIGN_OR_RETURN(const std::vector<TableInfo> tables, client.ListTables());
  return Print(global, FormatTables(tables), Json::Array(tables, ToJson));
}

struct CreateFlags {
  std::string name;
  client::TableSpec spec;
  client::CreateOptions options;
};

absl::Status Create(const GlobalFlags& global, const CreateFlags& flags) {
  ASSIGN_OR_RETURN(const Client client, Connect(global));
  return PrintTable(global, client.CreateTable(flags.name, flags.spec, flags.options));
}

struct AlterFlags {
  std::string name;
  client::TableChanges changes;
};

absl::Status Alter(const GlobalFlags& global, const AlterFlags& flags) {
  const client::TableChanges& changes = flags.changes;
  const auto given = [](const auto& limit) {
    return !std::holds_alternative<std::monostate>(limit);
  };
  if (!changes.optimizer && !given(changes.max_rows) && !given(changes.ttl) &&
      !changes.admit_after && !changes.pooling && !given(changes.padding_key) && !changes.missing) {
    return Invalid("give at least one of --optimizer, --max-rows, --ttl, --admit-after, ",
                   "--pooling, --padding-key, --missing");
  }
  ASSIGN_OR_RETURN(const Client client, Connect(global));
  return PrintTable(global, client.AlterTable(flags.name, changes));
}

struct RenameFlags {
  std::string name, new_name;
  client::RenameOptions options;
};

absl::Status Rename(const GlobalFlags& global, const RenameFlags& flags) {
  const auto& [name, new_name, options] = flags;
  ASSIGN_OR_RETURN(const Client client, Connect(global));
  RETURN_IF_ERROR(client.RenameTable(name, new_name, options).status());
  return Print(global, Cat("renamed ", Printable(name), " to ", Printable(new_name), "\n"),
               Json::Object({{"renamed", name}, {"to", new_name}}));
}

struct DropFlags {
  std::vector<std::string> names;
  bool missing_ok = false;
};

absl::Status Drop(const GlobalFlags& global, const DropFlags& flags) {
  ASSIGN_OR_RETURN(const Client client, Connect(global));
  // All names are checked first, so that a mistyped one stops the command before anything is gone.
  std::set<std::string> names;
  ASSIGN_OR_RETURN(const std::vector<TableInfo> tables, client.ListTables());
  for (const std::string& name : flags.names) {
    const auto table = std::ranges::find(tables, name, &TableInfo::name);
    if (table == tables.end()) {
      if (flags.missing_ok) continue;
      return absl::NotFoundError(Cat("there is no table ", Quoted(name)));
    }
    if (table->read_only) {
      return absl::FailedPreconditionError(Cat("the table ", Quoted(name), " is read-only"));
    }
    names.insert(name);
  }
  for (const std::string& name : names) {
    RETURN_IF_ERROR(client.DropTable(name).status());
    if (!global.json) RETURN_IF_ERROR(Print(Cat("dropped ", Printable(name), "\n")));
  }
  return Print(global, "", Json::Object({{"dropped", Json::Array(names)}}));
}

Flag NameArgument(std::string& field) {
  return {"NAME", StoreText(field), "", "The table", kRequired};
}

Flag MaxRowsFlag(const Flag::Setter& set, const std::string& value_name) {
  return {"--max-rows", set, value_name, "Beyond this, evict the least recently changed rows"};
}

Flag TtlFlag(const Flag::Setter& set, const std::string& value_name) {
  return {"--ttl", set, value_name, "Evict a row this long after its last change"};
}

Flag AdmitAfterFlag(auto& field) {
  return {"--admit-after", StoreNumber<int64_t>(field), "N",
          "A key gets a row once updates have named it this often"};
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
  const auto name = std::make_shared<std::optional<std::string>>();
  return {"tables",
          "List the tables, or show one in full",
          {{"NAME", StoreText(*name), "", "The table to show"}},
          "  sparseops tables\n  sparseops tables ads --json",
          RunWith(Tables, name)};
}

Command CreateCommand() {
  const auto flags = std::make_shared<CreateFlags>();
  auto& [name, spec, options] = *flags;
  return {"create",
          "Create a table",
          {NameArgument(name),
           {"--dim", StoreNumber<int64_t>(spec.dim), "N", "Values in a row", kRequired},
           {"--rows", StoreNumber<int64_t>(spec.rows), "N",
            "Keys are 0 to N-1. Default: any 64-bit key"},
           RowTypeFlag(spec.dtype, "float32"),
           OptimizerFlag(spec.optimizer),
           {"--init", StoreParsed(spec.init, ParseInitializer), "KIND:NAME=VALUE,...",
            "zeros, uniform:low=A,high=B[,seed=N] or normal:std=S[,seed=N]. Default: zeros"},
           MaxRowsFlag(StoreNumber<int64_t>(spec.max_rows), "N"),
           TtlFlag(StoreNumber<double>(spec.ttl), "SECONDS"),
           AdmitAfterFlag(spec.admit_after),
           PoolingFlag(spec.defaults.pooling),
           PaddingKeyFlag(spec.defaults.padding_key, std::nullopt),
           MissingFlag(spec.defaults.missing),
           DeviceFlag(options.device),
           {"--exist-ok", StoreSwitch(options.exist_ok), "",
            "Accept a table of that name with the same settings"}},
          "  sparseops create ads --dim 16 --optimizer ftrl:lr=0.1,l1=0.01\n"
          "  sparseops create items --dim 64 --rows 100000 --init normal:std=0.01",
          RunWith(Create, flags)};
}

Command AlterCommand() {
  const auto flags = std::make_shared<AlterFlags>();
  auto& [name, changes] = *flags;
  return {
      "alter",
      "Change a table's optimizer settings, limits or defaults",
      {NameArgument(name), OptimizerFlag(changes.optimizer),
       MaxRowsFlag(AllowNone(changes.max_rows, NoLimit(), StoreNumber<int64_t>(changes.max_rows)),
                   "N|none"),
       TtlFlag(AllowNone(changes.ttl, NoLimit(), StoreNumber<double>(changes.ttl)), "SECONDS|none"),
       AdmitAfterFlag(changes.admit_after), PoolingFlag(changes.pooling, "|none"),
       PaddingKeyFlag(changes.padding_key, NoLimit(), "|none"),
       MissingFlag(changes.missing, "|none")},
      "  sparseops alter ads --optimizer ftrl:lr=0.05,l1=0.01 --ttl none",
      RunWith(Alter, flags)};
}

Command RenameCommand() {
  const auto flags = std::make_shared<RenameFlags>();
  return {"rename",
          "Give a table another name, at one moment",
          {NameArgument(flags->name),
           {"NEW_NAME", StoreText(flags->new_name), "", "Its new name", kRequired},
           {"--replace", StoreSwitch(flags->options.replace), "",
            "Drop a table that has the new name"}},
          "  sparseops rename ads-new ads --replace",
          RunWith(Rename, flags)};
}

Command DropCommand() {
  const auto flags = std::make_shared<DropFlags>();
  return {
      "drop",
      "Delete tables for good",
      {{"NAME", AppendText(flags->names), "", "The tables", kOneOrMore},
       {"--missing-ok", StoreSwitch(flags->missing_ok), "", "Pass over names that no table has"}},
      "  sparseops drop ads users",
      RunWith(Drop, flags)};
}

}  // namespace sparseops::cli
