// The streaming methods of sparseops.v1.
#include "proto/codec.h"
#include "server/rpc/messages.h"
#include "server/rpc/method.h"

namespace sparseops {
namespace {

template <typename Wire>
absl::StatusOr<std::vector<NamedTensor>> Receive(ByteStream& stream, Wire& wire) {
  grpc::ByteBuffer buffer;
  if (!stream.Read(buffer)) return absl::CancelledError("the stream ended before its last message");
  wire.Clear();
  return Decode(buffer, wire);
}

absl::Status Send(ByteStream& stream, const google::protobuf::MessageLite& message,
                  std::span<const NamedTensor> tensors = {}) {
  if (stream.Write(Encode(message, tensors))) return absl::OkStatus();
  return absl::CancelledError("the client has gone");
}

absl::Status HandleExport(Engine& engine, ByteStream& stream) {
  v1::ExportRequest request;
  RETURN_IF_ERROR(Receive(stream, request).status());
  const std::vector<std::string_view> names(request.tables().begin(), request.tables().end());
  ASSIGN_OR_RETURN(Export tables,
                   engine.BeginExport(names, request.keys_only() ? TableCut::Content::kKeys
                                                                 : TableCut::Content::kEverything));
  v1::TablesPart part;
  for (const TableHeader& header : tables.headers()) *part.add_headers() = ToWire(header);
  part.set_shards(engine.shard().count);
  part.mutable_origins()->Add(tables.origins().begin(), tables.origins().end());
  part.set_read_only(tables.read_only());
  RETURN_IF_ERROR(Send(stream, part));
  part.Clear();
  for (Pacer pacer = engine.NewPacer();; pacer.Rest()) {
    ASSIGN_OR_RETURN(const std::optional<TableBlock> block, tables.Next());
    if (!block) return absl::OkStatus();
    part.set_table(static_cast<int>(block->table));
    RETURN_IF_ERROR(Send(stream, part, block->columns));
  }
}

absl::Status HandleImport(Engine& engine, ByteStream& stream) {
  v1::ImportRequest first;
  ASSIGN_OR_RETURN(const std::vector<NamedTensor> tensors, Receive(stream, first));
  if (!tensors.empty() || first.commit()) return Invalid("the first message has only headers");
  ImportRequest request = {
      .replace = first.replace() ? Catalog::Replace::kSameNames : Catalog::Replace::kNothing,
      .device = first.device(),
      .request_id = first.request_id(),
      .estimated = first.estimated()};
  for (const v1::TableHeader& header : first.headers()) {
    ASSIGN_OR_RETURN(request.headers.emplace_back(), FromWire(header));
  }
  bool has_block = false;
  request.next_block = [&]() -> absl::StatusOr<std::optional<TableBlock>> {
    if (std::exchange(has_block, true)) RETURN_IF_ERROR(Send(stream, v1::ImportReply()));
    v1::ImportRequest part;
    std::vector<NamedTensor> columns;
    while (columns.empty() && part.ByteSizeLong() == 0) {  // clients send empty ones as they wait
      ASSIGN_OR_RETURN(columns, Receive(stream, part));
    }
    if (!part.commit()) return TableBlock{static_cast<size_t>(part.table()), std::move(columns)};
    if (!columns.empty()) return Invalid("the message that commits has no tensors");
    stream.Commit();
    return std::nullopt;
  };
  // A client's timeout runs from the last message.
  request.still_working = [&, last = absl::Now()]() mutable {
    if (absl::Now() - last < absl::Milliseconds(250)) return;
    last = absl::Now();
    Send(stream, v1::ImportReply()).IgnoreError();
  };
  ASSIGN_OR_RETURN(const ImportReply result, engine.Import(request));
  stream.Commit();  // a repeat reads no blocks
  v1::ImportReply reply;
  reply.set_repeated(result.repeated);
  for (const TableImport::Result& imported : result.tables) {
    v1::ImportReply::Table& table = *reply.add_tables();
    *table.mutable_info() = ToWire(*imported.table);
    table.set_max_error(imported.max_error);
    table.set_rms_error(imported.rms_error);
  }
  return Send(stream, reply);
}

}  // namespace

std::span<const StreamMethod> NativeStreamMethods() {
  static const StreamMethod kMethods[] = {
      {"/sparseops.v1.SparseOps/Export", "export", Access::kRead, HandleExport},
      {"/sparseops.v1.SparseOps/Import", "import", Access::kAdmin, HandleImport},
  };
  return kMethods;
}

}  // namespace sparseops
