#include "server/preload.h"

#include <spdlog/spdlog.h>

#include <filesystem>
#include <map>

#include "absl/strings/str_split.h"
#include "common/checkpoint/shares.h"
#include "common/checkpoint/table_reader.h"
#include "common/wire/messages.h"
#include "kernels/base/text.h"

namespace sparseops {
namespace {

// The parts of [NAME=]FILE[:TENSOR]. Those that were not given are empty.
struct PreloadArgument {
  std::string_view name;
  std::string_view file;
  std::string_view tensor;
};

// Paths and tensor names may hold '=' and ':' too, so this tries each way to split the text until
// one names a file that exists.
absl::StatusOr<PreloadArgument> ParseArgument(std::string_view text) {
  const size_t after_name = text.find('=') + 1;  // 0 without one
  for (const size_t start : {size_t{0}, after_name}) {
    const std::string_view rest = text.substr(start);
    for (size_t end = rest.size(); end != 0 && end != rest.npos; end = rest.rfind(':', end - 1)) {
      std::error_code ignored;
      if (!std::filesystem::exists(rest.substr(0, end), ignored)) continue;
      return PreloadArgument{text.substr(0, start == 0 ? 0 : start - 1), rest.substr(0, end),
                             rest.substr(std::min(end + 1, rest.size()))};
    }
  }
  return absl::NotFoundError(Cat("there is no file ", Quoted(text.substr(after_name))));
}

// For a file of ids and vectors, settings such as "ids=strings,header=false" take a tensor's place.
absl::StatusOr<VectorOptions> ParseSettings(std::string_view text) {
  VectorOptions options;
  if (!text.starts_with("ids=") && !text.starts_with("header=")) return options;
  const std::vector<std::string> settings = absl::StrSplit(std::string(text), ',');
  for (const std::string& setting : settings) {
    if (setting == "ids=integers" || setting == "ids=strings") {
      options.ids = setting.substr(setting.find('=') + 1);
    } else if (setting == "header=true" || setting == "header=false") {
      options.header = setting == "header=true";
    } else {
      return Invalid(Quoted(setting),
                     " is not ids=integers, ids=strings, header=true or header=false");
    }
  }
  return options;
}

absl::StatusOr<std::vector<TableReader>> OpenTables(const PreloadArgument& preload,
                                                    std::vector<std::string>* skipped) {
  ASSIGN_OR_RETURN(const VectorOptions options, ParseSettings(preload.tensor));
  const std::string_view tensor = options.given() ? "" : preload.tensor;
  if (preload.name.empty() && tensor.empty())
    return TableReader::OpenAll(preload.file, skipped, options);
  ASSIGN_OR_RETURN(TableReader reader, TableReader::Open(preload.file, tensor, skipped, options));
  if (!preload.name.empty()) reader.header().set_name(std::string(preload.name));
  std::vector<TableReader> readers;
  readers.push_back(std::move(reader));
  return readers;
}

// Reads a whole table from its file, and keeps one shard's share of each block.
class ShareReader {
 public:
  ShareReader(TableReader reader, Shard shard)
      : reader_(std::move(reader)), shard_(shard), splitter_(reader_.header(), shard.count) {}

  // Returns the next block's columns, or none after the last block.
  absl::StatusOr<std::vector<NamedTensor>> Next() {
    ASSIGN_OR_RETURN(std::vector<NamedTensor> block, reader_.Next());
    if (block.empty() || shard_.whole()) return block;
    for (const auto& [name, tensor] : block) checksums_[name].Add(tensor.data(), tensor.bytes());
    ASSIGN_OR_RETURN(auto shares, splitter_.Split(block, shard_.index));
    return std::move(shares[0]);
  }

  absl::Status Explain(const absl::Status& status) const { return reader_.Explain(status); }

  // An id by which clients can tell that all shards have the same table. It comes from the
  // contents, so it outlasts a restart and does not depend on the file's name.
  uint64_t origin() const {
    Fingerprint all;
    for (const auto& [name, checksum] : checksums_) all.Add(checksum.Hex());
    return all.value();
  }

 private:
  TableReader reader_;
  Shard shard_;
  BlockSplitter splitter_;
  std::map<std::string, Checksum> checksums_;  // by column
};

}  // namespace

absl::Status PreloadTables(Engine& engine, std::span<const std::string> arguments,
                           absl::FunctionRef<bool()> cancelled) {
  if (arguments.empty()) return absl::OkStatus();
  const Shard shard = engine.shard();
  std::vector<ShareReader> readers;
  api::ImportRequest request = {.preload = true, .estimated = !shard.whole()};
  request.await_commit = [&](auto /*versions*/) {
    api::ImportCommit commit;
    for (const ShareReader& reader : readers) commit.tables.push_back({reader.origin()});
    return commit;
  };
  std::string files;
  for (const std::string& argument : arguments) {
    ASSIGN_OR_RETURN(const PreloadArgument preload, Within("--load", ParseArgument(argument)));
    std::vector<std::string> skipped;
    ASSIGN_OR_RETURN(std::vector<TableReader> opened,
                     Within("--load", OpenTables(preload, &skipped)));
    for (const std::string& name : skipped) {
      spdlog::info("--load {}: skipped {}, which is no table", Quoted(preload.file), Quoted(name));
    }
    files += Cat(" ", Quoted(preload.file));
    for (TableReader& reader : opened) {
      if (const std::string& name = reader.header().name(); !IsUtf8(name)) {
        return Invalid("--load: the table name ", Quoted(name), " is not UTF-8; give a NAME=");
      }
      ASSIGN_OR_RETURN(
          request.headers.emplace_back(),
          Within(Cat("--load ", Quoted(preload.file)), FromWire(ShareOf(reader.header(), shard))));
      readers.emplace_back(std::move(reader), shard);
    }
  }
  size_t table = 0;
  request.next_block = [&]() -> absl::StatusOr<std::optional<api::TableBlock>> {
    if (cancelled()) return absl::CancelledError("the server is stopping");
    for (; table < readers.size(); ++table) {
      ASSIGN_OR_RETURN(std::vector<NamedTensor> columns, readers[table].Next());
      if (!columns.empty()) return api::TableBlock{table, std::move(columns)};
    }
    return std::nullopt;
  };
  const absl::Status status = Within(Cat("--load", files), engine.ImportTables(request).status());
  return table < readers.size() ? readers[table].Explain(status) : status;
}

}  // namespace sparseops
