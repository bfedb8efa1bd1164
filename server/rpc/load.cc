#include "server/rpc/load.h"

#include <filesystem>

#include "proto/checkpoint/table_reader.h"
#include "server/rpc/messages.h"

namespace sparseops {
namespace {

struct LoadArgument {
  std::string_view name;
  std::string_view file;
  std::string_view tensor;
};

// Paths and tensor names may hold '=' and ':' too, so the cut is made where it leaves a file.
absl::StatusOr<LoadArgument> ParseArgument(std::string_view text) {
  const size_t after_name = text.find('=') + 1;  // 0 without one
  for (const size_t start : {size_t{0}, after_name}) {
    const std::string_view rest = text.substr(start);
    for (size_t end = rest.size(); end != 0 && end != rest.npos; end = rest.rfind(':', end - 1)) {
      std::error_code ignored;
      if (!std::filesystem::exists(rest.substr(0, end), ignored)) continue;
      return LoadArgument{text.substr(0, start == 0 ? 0 : start - 1), rest.substr(0, end),
                          rest.substr(std::min(end + 1, rest.size()))};
    }
  }
  return absl::NotFoundError(Cat("there is no file ", Quoted(text.substr(after_name))));
}

// No reply could carry a name that is not.
bool IsUtf8(const std::string& name) {
  v1::GetTableRequest message;
  message.set_name(name);
  return message.ParseFromString(message.SerializeAsString());
}

absl::StatusOr<std::vector<TableReader>> OpenTables(const LoadArgument& load) {
  if (load.name.empty() && load.tensor.empty()) return TableReader::OpenAll(load.file);
  ASSIGN_OR_RETURN(TableReader reader, TableReader::Open(load.file, load.tensor));
  if (!load.name.empty()) reader.header().set_name(std::string(load.name));
  std::vector<TableReader> readers;
  readers.push_back(std::move(reader));
  return readers;
}

}  // namespace

absl::Status LoadTables(Engine& engine, std::span<const std::string> arguments,
                        absl::FunctionRef<bool()> cancelled) {
  if (arguments.empty()) return absl::OkStatus();
  std::vector<TableReader> readers;
  ImportRequest request = {.replace = Catalog::Replace::kLoaded};
  std::string files;
  for (const std::string& argument : arguments) {
    ASSIGN_OR_RETURN(const LoadArgument load, Within("--load", ParseArgument(argument)));
    ASSIGN_OR_RETURN(std::vector<TableReader> opened, Within("--load", OpenTables(load)));
    files += Cat(" ", Quoted(load.file));
    for (TableReader& reader : opened) {
      if (const std::string& name = reader.header().name(); !IsUtf8(name)) {
        return Invalid("--load: the table name ", Quoted(name), " is not UTF-8; give a NAME=");
      }
      ASSIGN_OR_RETURN(request.headers.emplace_back(),
                       Within(Cat("--load ", Quoted(load.file)), FromWire(reader.header())));
      readers.push_back(std::move(reader));
    }
  }
  size_t table = 0;
  request.next_block = [&]() -> absl::StatusOr<std::optional<TableBlock>> {
    if (cancelled()) return absl::CancelledError("the server is stopping");
    for (; table < readers.size(); ++table) {
      ASSIGN_OR_RETURN(std::vector<NamedTensor> columns, readers[table].Next());
      if (!columns.empty()) return TableBlock{table, std::move(columns)};
    }
    return std::nullopt;
  };
  return Within(Cat("--load", files), engine.Import(request).status());
}

}  // namespace sparseops
