// The client's streaming calls: imports, exports and keys.
#include <cstring>

#include "client/cpp/internal/download.h"
#include "client/cpp/internal/encoding.h"
#include "client/cpp/internal/process.h"
#include "client/cpp/internal/survey.h"
#include "client/cpp/internal/upload.h"
#include "common/checkpoint/block_cutter.h"
#include "common/checkpoint/export_writer.h"
#include "common/checkpoint/table_reader.h"
#include "sparseops/client.h"

namespace sparseops::client {
namespace {

// Changes a source's spec as the options ask. Returns whether the source's optimizer slots still
// fit the table.
bool ApplyOptions(const ImportOptions& options, v1::TableSpec& spec) {
  const std::string old_kind = spec.optimizer().name();
  if ((options.dtype == "int8" || options.dtype == "int4") && options.dtype != spec.dtype()) {
    spec.clear_optimizer();
    spec.clear_ttl();  // no update can refresh the rows of a serving copy, so all would expire
  }
  if (!options.dtype.empty()) spec.set_dtype(options.dtype);
  ToWire(options.defaults, spec);
  if (options.optimizer) {
    if (options.optimizer->name != old_kind) spec.clear_optimizer();
    ToWire(*options.optimizer, *spec.mutable_optimizer());  // the file's other settings stay
  }
  return spec.optimizer().name() == old_kind;
}

// Turns a source of a matrix into one of a keyed table, if keys are `given`.
absl::StatusOr<TableSource> WithKeys(TableSource source, const std::optional<Tensor>& given) {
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

// Imports the tables that `open` finds in a file. It also lists there the tensors that it skips.
absl::StatusOr<Imported> ImportFile(
    const Endpoint& to, const std::filesystem::path& path, const ImportOptions& options,
    absl::FunctionRef<absl::StatusOr<std::vector<TableReader>>(std::vector<std::string>*)> open) {
  const std::string file = Quoted(path.native());
  std::vector<std::string> skipped;
  std::vector<TableReader> readers;
  const auto sources_of = [&](Transfer& /*transfer*/) -> absl::StatusOr<std::vector<TableSource>> {
    ASSIGN_OR_RETURN(readers, open(&skipped));
    if (options.keys && readers.size() > 1) {
      return Invalid("keys is for one matrix; name one tensor of ", file);
    }
    std::vector<TableSource> sources;
    for (TableReader& reader : readers) {
      if (!ApplyOptions(options, *reader.header().mutable_spec())) reader.DropSlots();
      const TableSource source = {reader.header(), [&reader] { return reader.Next(); }};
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
  const int64_t run =
      matrix.column_stride == size ? matrix.dim : 1;  // values that are adjacent in memory
  auto* to = static_cast<std::byte*>(rows.data());
  for (int64_t row = first; row < first + count; ++row) {
    const auto* from = static_cast<const std::byte*>(matrix.data) + row * matrix.row_stride;
    for (int64_t column = 0; column < matrix.dim; column += run, to += run * size) {
      std::memcpy(to, from + column * matrix.column_stride, run * size);
    }
  }
  return rows;
}

absl::StatusOr<TableSource> SourceOf(const std::string& name, const Matrix& matrix,
                                     const ImportOptions& options) {
  if (!kFloatTypes.contains(matrix.dtype)) {
    return Invalid("the rows have dtype ", matrix.dtype, ", but must be ", kFloatTypes);
  }
  TableSource source{MatrixHeader(name, matrix.dtype, matrix.rows, matrix.dim)};
  ApplyOptions(options, *source.header.mutable_spec());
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
  ToWire(blocks.spec, *header.mutable_spec());
  header.set_step(blocks.step);
  header.set_clock(blocks.clock);
  for (const TableBlocks::Column& given : blocks.columns) {
    ToWire(given, *header.add_columns());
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

// If the shards' steps differ, the export holds only part of some update.
absl::Status CheckSameSteps(const Download& download, int shards) {
  for (int shard = 0; shard < shards; ++shard) {
    for (size_t table = 0; table < download.headers().size(); ++table) {
      const v1::TableHeader& whole = download.headers()[table];
      const int64_t step = download.headers(shard)[table].step();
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

// Surveys the tables, and refuses one whose shards disagree.
absl::StatusOr<SurveyResult> SurveyConsistent(const Endpoint& source,
                                              const std::vector<std::string>& names) {
  // Shards that are reloading a file make the export fail with a retryable error instead.
  constexpr Disagreement kAllowed = Disagreement::kFiles;
  ASSIGN_OR_RETURN(SurveyResult found,
                   SurveyNow(*source.cluster, *source.options, names, Tolerate(kAllowed)));
  for (const std::string& name : names) RETURN_IF_ERROR(FindTable(found, name, kAllowed).status());
  return found;
}

absl::StatusOr<std::shared_ptr<Download>> BeginDownload(Transfer& transfer, const Endpoint& source,
                                                        const v1::ExportRequest& request) {
  if (source.cluster->shards() > 1) {
    const std::vector<std::string> names(request.tables().begin(), request.tables().end());
    RETURN_IF_ERROR(Within("export", SurveyConsistent(source, names).status()));
  }
  return Download::Begin(transfer, source, request);
}

// A change that came after the export began would be missing from the copy.
absl::Status CheckUnchanged(const Endpoint& source, const std::vector<std::string>& names,
                            const SurveyResult& before) {
  ASSIGN_OR_RETURN(const SurveyResult after, SurveyConsistent(source, names));
  for (const std::string& name : names) {
    for (int shard = 0; shard < source.cluster->shards(); ++shard) {
      const TableInfo& then = *before.at(name).of(shard);
      const TableInfo& now = *after.at(name).of(shard);
      if (now.version == then.version && now.share.origin == then.share.origin &&
          now.share.changes == then.share.changes) {
        continue;
      }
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
  const auto open = [&](Transfer& /*transfer*/) -> absl::StatusOr<std::vector<TableSource>> {
    ASSIGN_OR_RETURN(TableSource source, Within("import_table", SourceOf(name, rows, options)));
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
  const auto open = [&](Transfer& /*transfer*/) -> absl::StatusOr<std::vector<TableSource>> {
    std::vector<TableSource> sources;
    for (const TableBlocks& blocks : tables) {
      TableSource source = {HeaderOf(blocks)};
      source.next = [&, cutter = BlockCutter(source.header, blocks.open())]() mutable {
        return Within(call, cutter.Next());
      };
      ApplyOptions(options, *source.header.mutable_spec());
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
    ProgressMeter meter(progress, download->headers());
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
  const std::string subject = "reshard: the source";
  const auto open = [&](Transfer& transfer) -> absl::StatusOr<std::vector<TableSource>> {
    ASSIGN_OR_RETURN(SurveyResult before,
                     Within(subject, SurveyConsistent({cluster_, options_}, names)));
    ASSIGN_OR_RETURN(
        const auto download,
        Within(subject, Download::Begin(transfer, {cluster_, options_}, ExportOf(names))));
    RETURN_IF_ERROR(Within(subject, CheckSameSteps(*download, cluster_->shards())));
    std::vector<TableSource> sources;
    for (const v1::TableHeader& header : download->headers()) {
      const int table = static_cast<int>(sources.size());
      sources.push_back(
          {header, [&, download, table] { return Within(subject, download->Next(table)); }});
    }
    if (sources.empty()) return sources;
    sources.back().confirm = [&, before = std::move(before)] {
      return Within(subject, CheckUnchanged({cluster_, options_}, names, before));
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
