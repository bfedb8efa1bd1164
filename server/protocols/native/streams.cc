// The streaming methods of the native protocol: Export and Import.
#include "server/engine/engine.h"
#include "server/protocols/native/messages.h"
#include "server/protocols/native/methods.h"

namespace sparseops {
namespace {

// A message's fields may be large enough to name all the tables that a server can have.
constexpr int kMaxListBytes = kMaxTables * (kMaxNameBytes + 8);

template <typename Wire>
absl::StatusOr<std::vector<NamedTensor>> Receive(MessageStream& stream, Wire& wire) {
  Message message;
  if (!stream.Read(message))
    return absl::CancelledError("the stream ended before its last message");
  wire.Clear();
  return Decode(message, wire, Tensor::Allocate, kMaxListBytes);
}

absl::Status Send(MessageStream& stream, const google::protobuf::MessageLite& proto,
                  std::vector<NamedTensor> tensors = {}) {
  if (stream.Write(Message(proto, std::move(tensors)))) return absl::OkStatus();
  return absl::CancelledError("the client has gone");
}

absl::Status HandleExport(Engine& engine, const CallContext& /*context*/, MessageStream& stream) {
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

// Receives an import's next message. It skips the empty ones that clients send while they wait.
absl::StatusOr<std::vector<NamedTensor>> ReceivePart(MessageStream& stream,
                                                     v1::ImportRequest& part) {
  std::vector<NamedTensor> tensors;
  while (tensors.empty() && part.ByteSizeLong() == 0) {
    ASSIGN_OR_RETURN(tensors, Receive(stream, part));
  }
  return tensors;
}

// Receives the tables' headers, which may span several messages. Returns the first message, which
// has the import's settings.
absl::StatusOr<v1::ImportRequest> ReceiveHeaders(MessageStream& stream,
                                                 std::vector<TableHeader>& headers) {
  std::optional<v1::ImportRequest> first;
  for (bool more = true; more;) {
    v1::ImportRequest part;
    ASSIGN_OR_RETURN(const std::vector<NamedTensor> tensors, Receive(stream, part));
    if (!tensors.empty() || part.commit() || part.prepare())
      return Invalid("the first message has only headers");
    if (headers.size() + part.headers_size() > kMaxTables)
      return Invalid("there are more than ", kMaxTables, " tables");
    for (const v1::TableHeader& header : part.headers()) {
      ASSIGN_OR_RETURN(headers.emplace_back(), FromWire(header));
    }
    more = part.more_headers();
    part.clear_headers();
    if (!first) first = std::move(part);
  }
  return *std::move(first);
}

// Tells the client that the import is prepared, and waits for it to commit. A client of several
// shards commits only once all of them are prepared.
absl::StatusOr<ImportCommit> ReceiveCommit(MessageStream& stream,
                                           std::span<const int64_t> versions) {
  v1::ImportReply prepared;
  prepared.set_prepared(true);
  prepared.mutable_versions()->Add(versions.begin(), versions.end());
  RETURN_IF_ERROR(Send(stream, prepared));
  v1::ImportRequest last;
  ASSIGN_OR_RETURN(const std::vector<NamedTensor> tensors, ReceivePart(stream, last));
  if (!last.commit() || !tensors.empty()) return Invalid("only a commit may follow prepare");
  if (!v1::ImportRequest::Role_IsValid(last.role())) return Invalid("unknown role ", +last.role());
  static_assert(static_cast<int>(ImportCommit::Role::kRestore) == v1::ImportRequest::ROLE_RESTORE);
  ImportCommit commit = {static_cast<ImportCommit::Role>(last.role())};
  for (const v1::ImportRequest::Identity& identity : last.identities()) {
    commit.tables.push_back({identity.origin(), identity.version(), identity.changes()});
  }
  stream.Commit();
  return commit;
}

absl::Status HandleImport(Engine& engine, const CallContext& /*context*/, MessageStream& stream) {
  ImportRequest request;
  ASSIGN_OR_RETURN(const v1::ImportRequest first, ReceiveHeaders(stream, request.headers));
  request.replace = first.replace() ? Catalog::Replace::kSameNames : Catalog::Replace::kNothing;
  request.device = first.device();
  request.request_id = first.request_id();
  request.estimated = first.estimated();

  bool owes_reply = false;  // each block is acknowledged before the next is read
  bool prepares = false;
  request.next_block = [&]() -> absl::StatusOr<std::optional<TableBlock>> {
    if (std::exchange(owes_reply, true)) RETURN_IF_ERROR(Send(stream, v1::ImportReply()));
    v1::ImportRequest part;
    ASSIGN_OR_RETURN(std::vector<NamedTensor> columns, ReceivePart(stream, part));
    if (!part.commit() && !part.prepare()) {
      return TableBlock{static_cast<size_t>(part.table()), std::move(columns)};
    }
    if (!columns.empty()) return Invalid("the message that commits has no tensors");
    prepares = !part.commit();
    if (!prepares) stream.Commit();
    return std::nullopt;
  };
  request.await_commit = [&](std::span<const int64_t> versions) {
    return prepares ? ReceiveCommit(stream, versions) : ImportCommit();
  };
  // A client's timeout runs from the last message that it received, so keep sending some.
  request.still_working = [&, last = absl::Now()]() mutable {
    if (absl::Now() - last < absl::Milliseconds(250)) return;
    last = absl::Now();
    Send(stream, v1::ImportReply()).IgnoreError();
  };
  ASSIGN_OR_RETURN(const ImportReply result, engine.Import(request));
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

void AddNativeStreamMethods(Engine& engine, MethodList& list) {
  list.stream_methods.push_back({"/sparseops.v1.SparseOps/Export", "export", Access::kRead,
                                 std::bind_front(HandleExport, std::ref(engine))});
  list.stream_methods.push_back({"/sparseops.v1.SparseOps/Import", "import", Access::kAdmin,
                                 std::bind_front(HandleImport, std::ref(engine))});
}

}  // namespace sparseops
