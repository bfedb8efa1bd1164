// The commands `import`, `export`, `reshard` and `restore`, which move whole tables.
#include "client/cli/command.h"
#include "client/cli/table_flags.h"
#include "client/cli/table_text.h"
#include "client/cli/terminal.h"
#include "client/cli/text.h"
#include "common/checkpoint/ids.h"

namespace sparseops::cli {
namespace {

using client::Client;
using client::Imported;
using enum Flag::Count;

struct ImportFlags {
  std::string file;
  std::optional<std::string> tensor, name, keys_file;
  client::ImportOptions options;
};

absl::StatusOr<Imported> ImportFile(const GlobalFlags& global, const ImportFlags& flags) {
  ProgressBar bar("importing");
  client::ImportOptions options = flags.options;
  options.progress = bar.BytesCallback();
  if (flags.keys_file) {
    // With --keys, --ids describes that file and not the one that is imported.
    ASSIGN_OR_RETURN(options.keys, ReadKeys(*flags.keys_file, std::exchange(options.ids, "")));
  }
  ASSIGN_OR_RETURN(const Client client, Connect(global));
  if (!flags.name && !flags.tensor) return client.ImportTables(flags.file, options);
  const std::string tensor = flags.tensor.value_or("");
  return client.ImportTable(flags.name.value_or(tensor), flags.file, tensor, options);
}

absl::Status Import(const GlobalFlags& global, const ImportFlags& flags) {
  ASSIGN_OR_RETURN(const Imported imported, ImportFile(global, flags));
  if (!imported.skipped.empty())
    PrintError(Cat("skipped what is no table: ", Join(imported.skipped)));
  TextRows rows = {{"IMPORTED", "ROWS", "DIM", "DTYPE", "MEMORY", "MAX ERROR", "RMS ERROR"}};
  std::vector<Json> tables;
  for (const auto& [info, max_error, rms_error] : imported.tables) {
    rows.push_back({info.name, FormatCount(info.size), Cat(info.spec.dim), info.spec.dtype,
                    FormatBytes(info.bytes), Cat(max_error), Cat(rms_error)});
    tables.push_back(Json::Object(
        {{"table", ToJson(info)}, {"max_error", max_error}, {"rms_error", rms_error}}));
  }
  return Print(global, FormatColumns("lrrlrrr", std::move(rows)), Json::Array(tables));
}

struct ExportFlags {
  std::string file;
  std::vector<std::string> tables;
};

absl::Status Export(const GlobalFlags& global, const ExportFlags& flags) {
  ASSIGN_OR_RETURN(const Client client, Connect(global));
  std::vector<std::string> names = flags.tables;
  if (names.empty()) {
    ASSIGN_OR_RETURN(const std::vector<client::TableInfo> tables, client.ListTables());
    if (tables.empty()) return absl::NotFoundError("the server has no tables to export");
    names = Collect(tables, &client::TableInfo::name);
  }
  ASSIGN_OR_RETURN(
      const int64_t bytes,
      client.ExportTables(names, flags.file, ProgressBar("exporting").BytesCallback()));
  const std::string text = Cat("exported ", FormatCount(std::ssize(names), "table"), " (",
                               FormatBytes(bytes), ") to ", Printable(flags.file), "\n");
  const Json json =
      Json::Object({{"file", flags.file}, {"tables", Json::Array(names)}, {"bytes", bytes}});
  return Print(global, text, json);
}

struct ReshardFlags {
  std::vector<std::string> tables;
  std::string to;
  std::optional<std::string> to_token_file, to_tls_ca, to_tls_server_name;
  bool replace = false;
};

absl::Status Reshard(const GlobalFlags& global, const ReshardFlags& flags) {
  // The new shards are reached with the global flags, except where a --to flag replaces one.
  GlobalFlags to = global;
  to.address = flags.to;
  if (flags.to_token_file) to.token_file = flags.to_token_file;
  if (flags.to_tls_ca) to.tls_ca = flags.to_tls_ca;
  if (flags.to_tls_server_name) to.tls_server_name = flags.to_tls_server_name;
  ASSIGN_OR_RETURN(const Client source, Connect(global));
  ASSIGN_OR_RETURN(const Client target, Within("--to", Connect(to)));
  ASSIGN_OR_RETURN(const Imported copied,
                   source.Reshard(target, {.tables = flags.tables,
                                           .replace = flags.replace,
                                           .progress = ProgressBar("copying").BytesCallback()}));
  const std::vector<client::TableInfo> tables = Collect(copied.tables, &Imported::Table::info);
  return Print(global, FormatTables(tables), Json::Array(tables, ToJson));
}

struct RestoreFlags {
  std::string file;
  std::vector<std::string> tables;
  int64_t shard = 0;
  bool dry_run = false;
};

absl::Status Restore(const GlobalFlags& global, const RestoreFlags& flags) {
  const int shard = static_cast<int>(std::clamp<int64_t>(flags.shard, -1, INT32_MAX));
  ASSIGN_OR_RETURN(const Client client, Connect(global));
  ASSIGN_OR_RETURN(
      const std::vector<client::Restored> restored,
      client.RestoreShard(shard, flags.file,
                          {flags.tables, flags.dry_run, ProgressBar("restoring").BytesCallback()}));
  std::string text;
  std::vector<Json> tables;
  for (const auto& [name, export_step, step] : restored) {
    text += Cat("table ", Quoted(name), ": the rows of shard ", shard,
                flags.dry_run ? " would be" : " are", " rolled back from step ", step, " to step ",
                export_step, ", by ", FormatCount(step - export_step, "update"),
                " and any writes and deletes since the export\n");
    tables.push_back(Json::Object({{"name", name}, {"export_step", export_step}, {"step", step}}));
  }
  return Print(global, text, Json::Array(tables));
}

}  // namespace

Command ImportCommand() {
  const auto flags = std::make_shared<ImportFlags>();
  client::ImportOptions& options = flags->options;
  return {"import",
          "Make tables from a checkpoint, an export, or ids and vectors",
          {{"FILE", StoreText(flags->file), "",
            "safetensors or its index, .npy, GloVe, word2vec, CSV or TSV", kRequired},
           {"--tensor", StoreText(flags->tensor), "NAME",
            "Take only this matrix or table. Default: all of them"},
           {"--name", StoreText(flags->name), "NAME",
            "The name for the one table. Default: its name in the file"},
           {"--keys", StoreText(flags->keys_file), "FILE",
            "The ids of a matrix's rows: one on each line, or a .npy file"},
           {"--ids", StoreText(options.ids), "TYPE",
            "Whether the ids are integers or strings, if the file leaves it open"},
           {"--header", StoreChoice<bool>(options.header, {"false", "true"}), "BOOL",
            "Whether the first line is no row, if the file leaves it open"},
           RowTypeFlag(options.dtype, "the file's"),
           OptimizerFlag(options.optimizer),
           PoolingFlag(options.defaults.pooling),
           PaddingKeyFlag(options.defaults.padding_key, std::nullopt),
           MissingFlag(options.defaults.missing),
           DeviceFlag(options.device),
           {"--replace", StoreSwitch(options.replace), "", "Swap out tables of the same names"}},
          "  sparseops import day1.safetensors --replace\n"
          "  sparseops import glove.6B.300d.txt --name words\n"
          "  sparseops import model.safetensors --tensor embed.weight --name words --dtype int8",
          RunWith(Import, flags)};
}

Command ExportCommand() {
  const auto flags = std::make_shared<ExportFlags>();
  return {"export",
          "Write tables, as they are at one moment, to a safetensors file",
          {{"FILE", StoreText(flags->file), "", "The file to write or replace", kRequired},
           {"TABLE", AppendText(flags->tables), "", "The tables. Default: all of them", kAny}},
          "  sparseops export day1.safetensors ads users",
          RunWith(Export, flags)};
}

Command ReshardCommand() {
  const auto flags = std::make_shared<ReshardFlags>();
  return {"reshard",
          "Copy tables, with their optimizer state, to another set of shards",
          {{"TABLE", AppendText(flags->tables), "",
            "The tables. Default: all but the read-only ones", kAny},
           {"--to", StoreText(flags->to), "A[,B...]", "The new shards, in order", kRequired},
           {"--to-token-file", StoreText(flags->to_token_file), "FILE",
            "Their token. Default: as for --address"},
           {"--to-tls-ca", StoreText(flags->to_tls_ca), "FILE",
            "Who signed their certificates. Default: --tls-ca"},
           {"--to-tls-server-name", StoreText(flags->to_tls_server_name), "NAME",
            "Expected in those. Default: --tls-server-name"},
           {"--replace", StoreSwitch(flags->replace), "", "Swap out tables of the same names"}},
          "  sparseops reshard --address old-0:50051,old-1:50051 \\\n"
          "    --to new-0:50051,new-1:50051,new-2:50051",
          RunWith(Reshard, flags)};
}

Command RestoreCommand() {
  const auto flags = std::make_shared<RestoreFlags>();
  return {"restore",
          "Give a shard that has lost its data its share of an export",
          {{"FILE", StoreText(flags->file), "", "The export", kRequired},
           {"TABLE", AppendText(flags->tables), "",
            "The tables. Default: all that the shard has lost", kAny},
           {"--shard", StoreNumber<int64_t>(flags->shard), "I",
            "The shard, from 0. Its rows lose the changes since the export", kRequired},
           {"--dry-run", StoreSwitch(flags->dry_run), "", "Only say what would be rolled back"}},
          "  sparseops restore day1.safetensors --shard 1 --address a:50051,b:50051,c:50051",
          RunWith(Restore, flags)};
}

}  // namespace sparseops::cli
