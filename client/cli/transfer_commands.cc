// import, export, reshard and restore.
#include "client/cli/global_flags.h"
#include "client/cli/table_flags.h"
#include "client/cli/table_text.h"
#include "client/cli/terminal.h"
#include "client/cli/text.h"
#include "common/checkpoint/ids.h"

namespace sparseops::cli {
namespace {

using client::Client;
using client::Imported;
using Count = Parameter::Count;

absl::StatusOr<Imported> Upload(const Arguments& arguments) {
  ProgressBar bar("importing");
  client::ImportOptions options = {.dtype = arguments.Text("--dtype"),
                                   .replace = arguments.Has("--replace"),
                                   .device = arguments.Text("--device"),
                                   .progress = bar.OfBytes()};
  ASSIGN_OR_RETURN(options.optimizer, ReadOptimizer(arguments));
  if (arguments.Has("--header")) {
    constexpr std::string_view kChoices[] = {"false", "true"};
    ASSIGN_OR_RETURN(const size_t choice,
                     ParseChoice("--header", arguments.Text("--header"), kChoices));
    options.header = choice == 1;
  }
  if (arguments.Has("--keys")) {
    ASSIGN_OR_RETURN(options.keys, ReadKeys(arguments.Text("--keys"), arguments.Text("--ids")));
  } else {
    options.ids = arguments.Text("--ids");
  }
  ASSIGN_OR_RETURN(options.defaults, ReadDefaults(arguments));
  ASSIGN_OR_RETURN(const Client client, Connect(arguments));
  const std::string file = arguments.Text("FILE");
  if (!arguments.Has("--name") && !arguments.Has("--tensor")) {
    return client.ImportTables(file, options);
  }
  const std::string tensor = arguments.Text("--tensor");
  return client.ImportTable(arguments.Text("--name", tensor), file, tensor, options);
}

absl::Status Import(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Imported imported, Upload(arguments));
  if (!imported.skipped.empty())
    Complain(Cat("skipped what is no table: ", Join(imported.skipped)));
  Rows rows = {{"IMPORTED", "ROWS", "DIM", "DTYPE", "MEMORY", "MAX ERROR", "RMS ERROR"}};
  std::vector<Json> tables;
  for (const auto& [info, max_error, rms_error] : imported.tables) {
    rows.push_back({info.name, FormatCount(info.size), Cat(info.spec.dim), info.spec.dtype,
                    FormatBytes(info.bytes), Cat(max_error), Cat(rms_error)});
    tables.push_back(Json::Object(
        {{"table", ToJson(info)}, {"max_error", max_error}, {"rms_error", rms_error}}));
  }
  return Print(arguments, FormatColumns("lrrlrrr", std::move(rows)), Json::Array(tables));
}

absl::Status Export(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Client client, Connect(arguments));
  std::vector<std::string> names = arguments.All("TABLE");
  if (names.empty()) {
    ASSIGN_OR_RETURN(const std::vector<client::TableInfo> tables, client.ListTables());
    if (tables.empty()) return absl::NotFoundError("the server has no tables to export");
    for (const client::TableInfo& table : tables) names.push_back(table.name);
  }
  const std::string file = arguments.Text("FILE");
  ASSIGN_OR_RETURN(const int64_t bytes,
                   client.ExportTables(names, file, ProgressBar("exporting").OfBytes()));
  return Print(
      arguments,
      Cat("exported ", FormatCount(std::ssize(names), "table"), " (", FormatBytes(bytes), ") to ",
          Printable(file), "\n"),
      Json::Object(
          {{"file", file}, {"tables", Json::Array(names, std::identity())}, {"bytes", bytes}}));
}

// The target is reached as the source is, but for these flags.
absl::StatusOr<Client> ConnectToTarget(Arguments arguments) {
  arguments.Set("--address", arguments.All("--to"));
  for (const std::string flag : {"token-file", "tls-ca", "tls-server-name"}) {
    if (arguments.Has("--to-" + flag)) arguments.Set("--" + flag, arguments.All("--to-" + flag));
  }
  return Within("--to", Connect(arguments));
}

absl::Status Reshard(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Client source, Connect(arguments));
  ASSIGN_OR_RETURN(const Client target, ConnectToTarget(arguments));
  ASSIGN_OR_RETURN(const Imported copied,
                   source.Reshard(target, {.tables = arguments.All("TABLE"),
                                           .replace = arguments.Has("--replace"),
                                           .progress = ProgressBar("copying").OfBytes()}));
  std::vector<client::TableInfo> tables;
  tables.reserve(copied.tables.size());
  for (const Imported::Table& table : copied.tables) tables.push_back(table.info);
  return Print(arguments, FormatTables(tables), Json::Array(tables, ToJson));
}

absl::Status Restore(const Arguments& arguments) {
  int64_t shard = 0;
  RETURN_IF_ERROR(arguments.Read("--shard", shard));
  const bool dry_run = arguments.Has("--dry-run");
  ASSIGN_OR_RETURN(const Client client, Connect(arguments));
  ASSIGN_OR_RETURN(
      const std::vector<client::Restored> restored,
      client.RestoreShard(static_cast<int>(std::clamp<int64_t>(shard, -1, INT32_MAX)),
                          arguments.Text("FILE"),
                          {arguments.All("TABLE"), dry_run, ProgressBar("restoring").OfBytes()}));
  std::string text;
  std::vector<Json> tables;
  for (const auto& [name, export_step, step] : restored) {
    text += Cat("table ", Quoted(name), ": the rows of shard ", shard,
                dry_run ? " would be" : " are", " rolled back from step ", step, " to step ",
                export_step, ", by ", FormatCount(step - export_step, "update"),
                " and any writes and deletes since the export\n");
    tables.push_back(Json::Object({{"name", name}, {"export_step", export_step}, {"step", step}}));
  }
  return Print(arguments, text, Json::Array(tables));
}

}  // namespace

Command ImportCommand() {
  return {"import",
          "Make tables from a checkpoint, an export, or ids and vectors",
          {{"FILE", "", "safetensors or its index, .npy, GloVe, word2vec, CSV or TSV",
            Count::kRequired},
           {"--tensor", "NAME", "Take only this matrix or table. Default: all of them"},
           {"--name", "NAME", "The name for the one table. Default: its name in the file"},
           {"--keys", "FILE", "The ids of a matrix's rows: one on each line, or a .npy file"},
           {"--ids", "TYPE", "Whether the ids are integers or strings, if the file leaves it open"},
           {"--header", "BOOL", "Whether the first line is no row, if the file leaves it open"},
           RowTypeFlag("the file's"),
           OptimizerFlag(),
           PoolingFlag(),
           PaddingKeyFlag(),
           MissingFlag(),
           DeviceFlag(),
           {"--replace", "", "Swap out tables of the same names"}},
          "  sparseops import day1.safetensors --replace\n"
          "  sparseops import glove.6B.300d.txt --name words\n"
          "  sparseops import model.safetensors --tensor embed.weight --name words --dtype int8",
          Import};
}

Command ExportCommand() {
  return {"export",
          "Write tables, as they are at one moment, to a safetensors file",
          {{"FILE", "", "The file to write or replace", Count::kRequired},
           {"TABLE", "", "The tables. Default: all of them", Count::kAny}},
          "  sparseops export day1.safetensors ads users",
          Export};
}

Command ReshardCommand() {
  return {"reshard",
          "Copy tables, with their optimizer state, to another set of shards",
          {{"TABLE", "", "The tables. Default: all but the read-only ones", Count::kAny},
           {"--to", "A[,B...]", "The new shards, in order", Count::kRequired},
           {"--to-token-file", "FILE", "Their token. Default: as for --address"},
           {"--to-tls-ca", "FILE", "Who signed their certificates. Default: --tls-ca"},
           {"--to-tls-server-name", "NAME", "Expected in those. Default: --tls-server-name"},
           {"--replace", "", "Swap out tables of the same names"}},
          "  sparseops reshard --address old-0:50051,old-1:50051 \\\n"
          "    --to new-0:50051,new-1:50051,new-2:50051",
          Reshard};
}

Command RestoreCommand() {
  return {"restore",
          "Give a shard that has lost its data its share of an export",
          {{"FILE", "", "The export", Count::kRequired},
           {"TABLE", "", "The tables. Default: all that the shard has lost", Count::kAny},
           {"--shard", "I", "The shard, from 0. Its rows lose the changes since the export",
            Count::kRequired},
           {"--dry-run", "", "Only say what would be rolled back"}},
          "  sparseops restore day1.safetensors --shard 1 --address a:50051,b:50051,c:50051",
          Restore};
}

}  // namespace sparseops::cli
