// The client's streaming calls: imports, exports and keys.
#include <cstring>

#include "client/cpp/client.h"
#include "client/cpp/messages.h"
#include "client/cpp/stream.h"
#include "proto/checkpoint/export_writer.h"
#include "proto/checkpoint/table_reader.h"
#include "proto/codec.h"

namespace sparseops::client {
namespace {

using Block = std::vector<NamedTensor>;

// A table on its way to the server.
struct Source {
  v1::TableHeader header;
  int64_t bytes = 0;
  std::function<absl::StatusOr<Block>()> next;  // empty after the last
};

class Meter {
 public:
  Meter(const Progress& progress, int64_t total) : progress_(progress), total_(total) { Add({}); }

  void Add(const Block& block) {
    for (const NamedTensor& column : block) done_ += column.tensor.bytes();
    if (progress_) progress_(done_, total_);
  }

 private:
  const Progress& progress_;
  int64_t total_;
  int64_t done_ = 0;
};

// Returns whether the optimizer's slots still apply.
bool Apply(const ImportOptions& options, v1::TableSpec& spec) {
  const std::string old_kind = spec.optimizer().name();
  if (!options.dtype.empty()) spec.set_dtype(options.dtype);
  if (options.dtype == "int8" || options.dtype == "int4") spec.clear_optimizer();
  if (options.optimizer) ToMessage(*options.optimizer, *spec.mutable_optimizer());
  return spec.optimizer().name() == old_kind;
}

Source SourceOf(TableReader opened, const ImportOptions& options) {
  const auto reader = std::make_shared<TableReader>(std::move(opened));
  if (!Apply(options, *reader->header().mutable_spec())) reader->DropSlots();
  return {reader->header(), reader->bytes(), [reader] { return reader->Next(); }};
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
  constexpr int64_t kBlockBytes = 512 << 10;
  if (!kFloatTypes.contains(matrix.dtype)) {
    return Invalid("the rows have dtype ", matrix.dtype, ", but must be ", kFloatTypes);
  }
  Source source{MatrixHeader(name, matrix.dtype, matrix.rows, matrix.dim)};
  Apply(options, *source.header.mutable_spec());
  ASSIGN_OR_RETURN(source.bytes, ByteSize(matrix.dtype, {matrix.rows, matrix.dim}));
  const int64_t step = kBlockBytes / std::max<int64_t>(matrix.dim * SizeOf(matrix.dtype), 1) + 1;
  source.next = [matrix, step, first = int64_t{0}]() mutable -> absl::StatusOr<Block> {
    const int64_t count = std::min(step, matrix.rows - first);
    if (count == 0) return Block();
    ASSIGN_OR_RETURN(Tensor rows, CopyRows(matrix, first, count));
    first += count;
    return Block{{"rows", std::move(rows)}};
  };
  return source;
}

// One import. A source's errors name its file themselves; the server's get `origin` put before
// them.
class Upload {
 public:
  Upload(MessageStream& stream, std::string origin) : stream_(stream), origin_(std::move(origin)) {}

  absl::StatusOr<Imported> Run(std::span<Source> sources, const ImportOptions& options,
                               const std::string& request_id) {
    v1::ImportRequest first;
    int64_t bytes = 0;
    for (const Source& source : sources) {
      *first.add_headers() = source.header;
      bytes += source.bytes;
    }
    first.set_replace(options.replace);
    first.set_device(options.device);
    first.set_request_id(request_id);
    RETURN_IF_ERROR(Send(first));

    Meter meter(options.progress, bytes);
    constexpr int kBlocksInFlight = 8;
    int64_t sent = 0;
    v1::ImportRequest part;
    for (size_t table = 0; open_ && table < sources.size();) {
      ASSIGN_OR_RETURN(const Block block, sources[table].next());
      if (block.empty()) {
        part.set_table(static_cast<int>(++table));
        continue;
      }
      RETURN_IF_ERROR(Send(part, block));
      if (++sent >= kBlocksInFlight) RETURN_IF_ERROR(Within(origin_, ReadReply()));
      meter.Add(block);
    }
    // Every source has passed its final checks, or the server has answered already.
    v1::ImportRequest last;
    last.set_commit(true);
    if (open_) {
      stream_.MayApply();
      RETURN_IF_ERROR(Send(last));
    }
    ASSIGN_OR_RETURN(Imported imported, Within(origin_, Receive(sources.size())));
    imported.request_id = request_id;
    return imported;
  }

 private:
  absl::Status Send(const v1::ImportRequest& message, const Block& block = {}) {
    ASSIGN_OR_RETURN(open_, Within(origin_, stream_.Write(Encode(message, block))));
    return absl::OkStatus();
  }

  // An acknowledgement is empty, so `reply_` ends up as the one message that is not.
  absl::Status ReadReply() {
    ASSIGN_OR_RETURN(const auto buffer, stream_.Read());
    ended_ = !buffer;
    if (buffer && buffer->Length() > 0) RETURN_IF_ERROR(DecodeReply(*buffer, reply_).status());
    open_ = open_ && !ended_ && reply_.tables().empty();
    return absl::OkStatus();
  }

  absl::StatusOr<Imported> Receive(size_t tables) {
    while (!ended_) RETURN_IF_ERROR(ReadReply());
    if (static_cast<size_t>(reply_.tables_size()) != tables) {
      return absl::InternalError(
          Cat("the server's reply has ", reply_.tables_size(), " tables, not ", tables));
    }
    Imported imported{.repeated = reply_.repeated()};
    for (const v1::ImportReply::Table& table : reply_.tables()) {
      ASSIGN_OR_RETURN(TableInfo info, FromMessage(table.info()));
      imported.tables.push_back({std::move(info), table.max_error(), table.rms_error()});
    }
    return imported;
  }

  MessageStream& stream_;
  std::string origin_;
  bool open_ = true;  // whether the server still reads
  bool ended_ = false;
  v1::ImportReply reply_;
};

// `open` gives the sources from their start, for each attempt.
absl::StatusOr<Imported> Import(Transfer transfer, const std::string& origin,
                                const std::function<absl::StatusOr<std::vector<Source>>()>& open,
                                const ImportOptions& options) {
  const std::string id = options.request_id.empty() ? NewRequestId() : options.request_id;
  Imported imported;
  const absl::Status status = transfer.Run(origin, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(std::vector<Source> sources, open());
    ASSIGN_OR_RETURN(const auto stream, Within(origin, transfer.Start(0, Method::kImport)));
    ASSIGN_OR_RETURN(imported, Upload(*stream, origin).Run(sources, options, id));
    return absl::OkStatus();
  });
  if (!status.ok()) return WithRequestId(status, id);
  return imported;
}

// Nothing after the last part.
absl::StatusOr<std::optional<Block>> ReadPart(MessageStream& stream, v1::TablesPart& part) {
  ASSIGN_OR_RETURN(const auto buffer, stream.Read());
  if (!buffer) return std::nullopt;
  part.Clear();
  ASSIGN_OR_RETURN(Block block, DecodeReply(*buffer, part));
  return block;
}

// Leaves the headers in `first`.
absl::StatusOr<std::shared_ptr<MessageStream>> BeginExport(Transfer& transfer,
                                                           const v1::ExportRequest& request,
                                                           v1::TablesPart& first) {
  ASSIGN_OR_RETURN(auto stream, transfer.Start(0, Method::kExport));
  RETURN_IF_ERROR(stream->Write(Encode(request), /*last=*/true).status());
  RETURN_IF_ERROR(ReadPart(*stream, first).status());
  if (first.headers_size() == request.tables_size()) return stream;
  return absl::InternalError(
      Cat("the server's reply has ", first.headers_size(), " tables, not ", request.tables_size()));
}

}  // namespace

absl::StatusOr<Imported> Client::ImportTable(const std::string& name,
                                             const std::filesystem::path& path,
                                             const std::string& tensor,
                                             const ImportOptions& options) const {
  const auto open = [&]() -> absl::StatusOr<std::vector<Source>> {
    ASSIGN_OR_RETURN(TableReader reader, TableReader::Open(path, tensor));
    reader.header().set_name(name);
    return std::vector{SourceOf(std::move(reader), options)};
  };
  return Import({cluster_, options_}, Quoted(path.native()), open, options);
}

absl::StatusOr<Imported> Client::ImportTable(const std::string& name, const Matrix& rows,
                                             const ImportOptions& options) const {
  const auto open = [&]() -> absl::StatusOr<std::vector<Source>> {
    ASSIGN_OR_RETURN(Source source, Within("import_table", SourceOf(name, rows, options)));
    return std::vector{std::move(source)};
  };
  return Import({cluster_, options_}, "the array", open, options);
}

absl::StatusOr<Imported> Client::ImportTables(const std::filesystem::path& path,
                                              const ImportOptions& options) const {
  const auto open = [&]() -> absl::StatusOr<std::vector<Source>> {
    ASSIGN_OR_RETURN(std::vector<TableReader> readers, TableReader::OpenAll(path));
    std::vector<Source> sources;
    sources.reserve(readers.size());
    for (TableReader& reader : readers) sources.push_back(SourceOf(std::move(reader), options));
    return sources;
  };
  return Import({cluster_, options_}, Quoted(path.native()), open, options);
}

absl::StatusOr<int64_t> Client::ExportTables(const std::vector<std::string>& names,
                                             const std::filesystem::path& path,
                                             const Progress& progress) const {
  const std::string file = Quoted(path.native());
  v1::ExportRequest request;
  for (const std::string& name : names) request.add_tables(name);
  int64_t bytes = 0;
  Transfer transfer(cluster_, options_);
  RETURN_IF_ERROR(transfer.Run(file, [&]() -> absl::Status {
    v1::TablesPart part;
    ASSIGN_OR_RETURN(const auto stream, Within(file, BeginExport(transfer, request, part)));
    const std::vector<v1::TableHeader> headers(part.headers().begin(), part.headers().end());
    ASSIGN_OR_RETURN(const auto writer, ExportWriter::Create(path, headers));
    bytes = writer->bytes();
    Meter meter(progress, bytes);
    while (true) {
      ASSIGN_OR_RETURN(const std::optional<Block> block, Within(file, ReadPart(*stream, part)));
      if (!block) return writer->Finish();
      RETURN_IF_ERROR(writer->Append(part.table(), *block));
      meter.Add(*block);
    }
  }));
  return bytes;
}

absl::StatusOr<KeyReader> Client::Keys(const std::string& table) const {
  v1::ExportRequest request;
  request.add_tables(table);
  request.set_keys_only(true);
  std::shared_ptr<MessageStream> stream;
  Transfer transfer(cluster_, options_);
  RETURN_IF_ERROR(transfer.Run("keys", [&]() -> absl::Status {
    v1::TablesPart first;
    ASSIGN_OR_RETURN(stream, BeginExport(transfer, request, first));
    return absl::OkStatus();
  }));
  return KeyReader(std::move(stream));
}

absl::StatusOr<std::optional<Tensor>> KeyReader::Next() {
  v1::TablesPart part;
  ASSIGN_OR_RETURN(const std::optional<Block> block, ReadPart(*stream_, part));
  if (!block) return std::nullopt;
  if (block->size() != 1) return absl::InternalError("the server's reply has no keys");
  return block->front().tensor;
}

}  // namespace sparseops::client
