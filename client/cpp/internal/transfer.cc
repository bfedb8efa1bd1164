// The client's streaming calls: imports, exports and keys.
#include <cstring>

#include "client/cpp/internal/download.h"
#include "client/cpp/internal/fan_out.h"
#include "client/cpp/internal/messages.h"
#include "client/cpp/internal/survey.h"
#include "client/cpp/internal/upload.h"
#include "common/checkpoint/block_cutter.h"
#include "common/checkpoint/export_writer.h"
#include "common/checkpoint/table_reader.h"
#include "common/wire/codec.h"
#include "sparseops/client.h"

namespace sparseops::client {
namespace {

// Returns whether the optimizer's slots still apply.
bool Apply(const ImportOptions& options, v1::TableSpec& spec) {
  const std::string old_kind = spec.optimizer().name();
  if ((options.dtype == "int8" || options.dtype == "int4") && options.dtype != spec.dtype()) {
    spec.clear_optimizer();
    spec.clear_ttl();  // no update can refresh the rows of a serving copy, so all would expire
  }
  if (!options.dtype.empty()) spec.set_dtype(options.dtype);
  AddDefaults(options.defaults, spec);
  if (options.optimizer) {
    v1::Optimizer given;
    ToMessage(*options.optimizer, given);
    if (given.name() != old_kind) spec.clear_optimizer();
    spec.mutable_optimizer()->MergeFrom(given);  // the file's other settings stay
  }
  return spec.optimizer().name() == old_kind;
}

// Gives the rows of a matrix these keys, if there are any.
absl::StatusOr<Source> WithKeys(Source source, const std::optional<Tensor>& given) {
  if (!given) return source;
  if (!source.header.spec().has_rows()) return Invalid("keys is given, but the source has its own");
  RETURN_IF_ERROR(CheckDType("keys", *given, kIndexTypes));
  const int64_t rows = source.header.spec().rows();
  if (given->shape() != Shape{rows}) {
    return Invalid("keys has shape ", given->shape(), ", but there are ", rows, " rows");
  }
  ASSIGN_OR_RETURN(const Tensor keys, AsInt64("keys", *given));
  AddKeys(source.header);
  source.next = [next = std::move(source.next), keys,
                 rest = keys.span<const int64_t>()]() mutable -> absl::StatusOr<Block> {
    ASSIGN_OR_RETURN(Block block, next());
    if (block.empty()) return block;
    const int64_t count = std::min(block[0].tensor.dim(0), std::ssize(rest));
    if (count < block[0].tensor.dim(0)) return Invalid("there are more rows than keys");
    block.push_back({"keys", Tensor::View(DType::kInt64, {count}, rest.data())});
    rest = rest.subspan(count);
    return block;
  };
  return source;
}

// An import of the tables that `open` finds in a file.
absl::StatusOr<Imported> ImportFile(
    const Endpoint& to, const std::filesystem::path& path, const ImportOptions& options,
    absl::FunctionRef<absl::StatusOr<std::vector<TableReader>>(std::vector<std::string>*)> open) {
  const std::string file = Quoted(path.native());
  std::vector<std::string> skipped;
  std::vector<TableReader> readers;
  const auto sources_of = [&](Transfer& /*transfer*/) -> absl::StatusOr<std::vector<Source>> {
    ASSIGN_OR_RETURN(readers, open(&skipped));
    if (options.keys && readers.size() > 1) {
      return Invalid("keys is for one matrix; name one tensor of ", file);
    }
    std::vector<Source> sources;
    for (TableReader& reader : readers) {
      if (!Apply(options, *reader.header().mutable_spec())) reader.DropSlots();
      const Source source = {reader.header(), [&reader] { return reader.Next(); }};
      ASSIGN_OR_RETURN(sources.emplace_back(), Within(file, WithKeys(source, options.keys)));
    }
    return sources;
  };
  absl::StatusOr<Imported> imported = Import(to, file, sources_of, options);
  if (imported.ok()) imported->skipped = std::move(skipped);
  if (imported.ok() || readers.size() != 1) return imported;
  return readers[0].Explain(imported.status());
}

absl::StatusOr<Tensor> CopyRows(const Matrix& matrix, int64_t first, int64_t count) {
  ASSIGN_OR_RETURN(Tensor rows, Tensor::Allocate(matrix.dtype, {count, matrix.dim}));
  const int64_t size = SizeOf(matrix.dtype);
  const int64_t run = matrix.column_stride == size ? matrix.dim : 1;  // adjacent values
  auto* to = static_cast<std::byte*>(rows.data());
  for (int64_t row = first; row < first + count; ++row) {
    const auto* from = static_cast<const std::byte*>(matrix.data) + row * matrix.row_stride;
    for (int64_t column = 0; column < matrix.dim; column += run, to += run * size) {
      std::memcpy(to, from + column * matrix.column_stride, run * size);
    }
  }
  return rows;
}

absl::StatusOr<Source> SourceOf(const std::string& name, const Matrix& matrix,
                                const ImportOptions& options) {
  if (!kFloatTypes.contains(matrix.dtype)) {
    return Invalid("the rows have dtype ", matrix.dtype, ", but must be ", kFloatTypes);
  }
  Source source{MatrixHeader(name, matrix.dtype, matrix.rows, matrix.dim)};
  Apply(options, *source.header.mutable_spec());
  RETURN_IF_ERROR(ByteSize(matrix.dtype, {matrix.rows, matrix.dim}).status());
  const int64_t step = EntriesPerBlock(matrix.dim * SizeOf(matrix.dtype));
  source.next = [matrix, step, first = int64_t{0}]() mutable -> absl::StatusOr<Block> {
    const int64_t count = std::min(step, matrix.rows - first);
    if (count == 0) return Block();
    ASSIGN_OR_RETURN(Tensor rows, CopyRows(matrix, first, count));
    first += count;
    return Block{{"rows", std::move(rows)}};
  };
  if (matrix.keys != nullptr) {
    const Tensor keys = Tensor::View(DType::kInt64, {matrix.rows}, matrix.keys);
    ASSIGN_OR_RETURN(source, WithKeys(std::move(source), keys));
  }
  return WithKeys(std::move(source), options.keys);
}

v1::TableHeader HeaderOf(const TableBlocks& blocks) {
  v1::TableHeader header;
  header.set_name(blocks.name);
  ToMessage(blocks.spec, *header.mutable_spec());
  header.set_step(blocks.step);
  header.set_clock(blocks.clock);
  for (const TableBlocks::Column& given : blocks.columns) {
    v1::TableHeader::Column& column = *header.add_columns();
    column.set_name(given.name);
    column.set_dtype(static_cast<v1::DataType>(given.dtype));
    column.mutable_shape()->Add(given.shape.begin(), given.shape.end());
    if (given.name == "rows" && given.dtype == DType::kUInt8) {
      header.set_quantized_as(blocks.spec.dtype);
    }
  }
  return header;
}

v1::ExportRequest ExportOf(const std::vector<std::string>& names) {
  v1::ExportRequest request;
  for (const std::string& name : names) request.add_tables(name);
  return request;
}

// Otherwise the cut holds only part of some update.
absl::Status CheckSameSteps(const Download& cut, int shards) {
  for (int shard = 0; shard < shards; ++shard) {
    for (size_t table = 0; table < cut.headers().size(); ++table) {
      const v1::TableHeader& whole = cut.headers()[table];
      const int64_t step = cut.headers(shard)[table].step();
      if (step == whole.step()) continue;
      return absl::FailedPreconditionError(
          Cat("table ", Quoted(whole.name()), " is at step ", step, " on shard ", shard,
              ", but at ", whole.step(),
              " on another; stop its writers and complete their updates, or export and import it "
              "to take it as it is"));
    }
  }
  return absl::OkStatus();
}

// Refuses tables whose shards disagree.
absl::StatusOr<Findings> SurveyWhole(const Endpoint& source,
                                     const std::vector<std::string>& names) {
  constexpr Disagreement kAllowed = Disagreement::kFiles;  // a Download waits for those
  ASSIGN_OR_RETURN(Findings findings,
                   Survey::Now(*source.cluster, *source.options, names, Survey::Within(kAllowed)));
  for (const std::string& name : names) RETURN_IF_ERROR(Find(findings, name, kAllowed).status());
  return findings;
}

absl::StatusOr<std::shared_ptr<Download>> BeginDownload(Transfer& transfer, const Endpoint& source,
                                                        const v1::ExportRequest& request) {
  if (source.cluster->shards() > 1) {
    const std::vector<std::string> names(request.tables().begin(), request.tables().end());
    RETURN_IF_ERROR(Within("export", SurveyWhole(source, names).status()));
  }
  return Download::Begin(transfer, source, request);
}

// A change that came after the cut would be missing from the copy.
absl::Status CheckUnchanged(const Endpoint& source, const std::vector<std::string>& names,
                            const Findings& before) {
  ASSIGN_OR_RETURN(const Findings after, SurveyWhole(source, names));
  for (const std::string& name : names) {
    for (int shard = 0; shard < source.cluster->shards(); ++shard) {
      const v1::TableInfo& then = *before.at(name).of(shard);
      const v1::TableInfo& now = *after.at(name).of(shard);
      if (now.version() == then.version() && now.origin() == then.origin() &&
          now.changes() == then.changes())
        continue;
      return absl::FailedPreconditionError(
          Cat("table ", Quoted(name), " changed on shard ", shard,
              " while it was being copied; stop its writers first"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Imported> Client::ImportTable(const std::string& name,
                                             const std::filesystem::path& path,
                                             const std::string& tensor,
                                             const ImportOptions& options) const {
  const auto open = [&](auto* skipped) -> absl::StatusOr<std::vector<TableReader>> {
    std::vector<TableReader> readers;
    ASSIGN_OR_RETURN(TableReader reader,
                     TableReader::Open(path, tensor, skipped, {options.ids, options.header}));
    readers.emplace_back(std::move(reader)).header().set_name(name);
    return readers;
  };
  return ImportFile({cluster_, options_}, path, options, open);
}

absl::StatusOr<Imported> Client::ImportTable(const std::string& name, const Matrix& rows,
                                             const ImportOptions& options) const {
  const auto open = [&](Transfer& /*transfer*/) -> absl::StatusOr<std::vector<Source>> {
    ASSIGN_OR_RETURN(Source source, Within("import_table", SourceOf(name, rows, options)));
    return std::vector{std::move(source)};
  };
  return Import({cluster_, options_}, "the array", open, options);
}

absl::StatusOr<Imported> Client::ImportTables(const std::filesystem::path& path,
                                              const ImportOptions& options) const {
  return ImportFile({cluster_, options_}, path, options, [&](auto* skipped) {
    return TableReader::OpenAll(path, skipped, {options.ids, options.header});
  });
}

absl::StatusOr<Imported> Client::ImportTables(std::span<const TableBlocks> tables,
                                              const ImportOptions& options) const {
  const std::string call = "import_table";
  const auto open = [&](Transfer& /*transfer*/) -> absl::StatusOr<std::vector<Source>> {
    std::vector<Source> sources;
    for (const TableBlocks& blocks : tables) {
      Source source = {HeaderOf(blocks)};
      source.next = [&, cutter = BlockCutter(source.header, blocks.open())]() mutable {
        return Within(call, cutter.Next());
      };
      Apply(options, *source.header.mutable_spec());
      ASSIGN_OR_RETURN(sources.emplace_back(),
                       Within(call, WithKeys(std::move(source), options.keys)));
    }
    return sources;
  };
  return Import({cluster_, options_}, call, open, options);
}

absl::StatusOr<int64_t> Client::ExportTables(const std::vector<std::string>& names,
                                             const std::filesystem::path& path,
                                             const Progress& progress) const {
  const std::string file = Quoted(path.native());
  int64_t bytes = 0;
  Transfer transfer(options_);
  RETURN_IF_ERROR(transfer.Run(file, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const auto download,
                     Within(file, BeginDownload(transfer, {cluster_, options_}, ExportOf(names))));
    ASSIGN_OR_RETURN(const auto writer,
                     ExportWriter::Create(path, download->headers(), download->origins()));
    bytes = writer->bytes();
    Meter meter(progress, download->headers());
    for (int table = 0; table < std::ssize(names);) {
      ASSIGN_OR_RETURN(const Block block, Within(file, download->Next(table)));
      RETURN_IF_ERROR(writer->Append(table, block));
      meter.Add(block);
      if (block.empty()) ++table;
    }
    return writer->Finish();
  }));
  return bytes;
}

absl::StatusOr<Imported> Client::Reshard(const Client& target,
                                         const ReshardOptions& options) const {
  std::vector<std::string> names = options.tables;
  if (names.empty()) {
    ASSIGN_OR_RETURN(const std::vector<TableInfo> tables, Within("reshard", ListTables()));
    for (const TableInfo& table : tables) {
      if (!table.read_only) names.push_back(table.name);
    }
  }
  const std::string origin = "reshard: the source";
  const auto open = [&](Transfer& transfer) -> absl::StatusOr<std::vector<Source>> {
    ASSIGN_OR_RETURN(Findings before, Within(origin, SurveyWhole({cluster_, options_}, names)));
    ASSIGN_OR_RETURN(
        const auto download,
        Within(origin, Download::Begin(transfer, {cluster_, options_}, ExportOf(names))));
    RETURN_IF_ERROR(Within(origin, CheckSameSteps(*download, cluster_->shards())));
    std::vector<Source> sources;
    for (const v1::TableHeader& header : download->headers()) {
      const int table = static_cast<int>(sources.size());
      sources.push_back(
          {header, [&, download, table] { return Within(origin, download->Next(table)); }});
    }
    if (sources.empty()) return sources;
    sources.back().confirm = [&, before = std::move(before)] {
      return Within(origin, CheckUnchanged({cluster_, options_}, names, before));
    };
    return sources;
  };
  return Import(
      {target.cluster_, target.options_}, "reshard: the target", open,
      {.replace = options.replace, .request_id = options.request_id, .progress = options.progress});
}

absl::StatusOr<KeyReader> Client::Keys(const std::string& table) const {
  v1::ExportRequest request = ExportOf({table});
  request.set_keys_only(true);
  std::shared_ptr<Download> download;
  Transfer transfer(options_);
  RETURN_IF_ERROR(transfer.Run("keys", [&]() -> absl::Status {
    ASSIGN_OR_RETURN(download, BeginDownload(transfer, {cluster_, options_}, request));
    return absl::OkStatus();
  }));
  return KeyReader(std::move(download));
}

absl::StatusOr<std::optional<Tensor>> KeyReader::Next() {
  RETURN_IF_ERROR(CheckNotForked());
  ASSIGN_OR_RETURN(const Block block, download_->Next(0));
  if (block.empty()) return std::nullopt;
  if (block.size() != 1) return absl::InternalError("the server's reply has no keys");
  return block.front().tensor;
}

}  // namespace sparseops::client
