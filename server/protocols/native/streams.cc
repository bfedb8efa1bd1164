// The streaming methods of the native protocol: Export and Import.
#include "absl/time/clock.h"
#include "common/wire/messages.h"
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

absl::Status HandleExport(api::TableService& service, const CallContext& /*context*/,
                          MessageStream& stream) {
  v1::ExportRequest wire;
  RETURN_IF_ERROR(Receive(stream, wire).status());
  api::ExportRequest request = {{wire.tables().begin(), wire.tables().end()}, wire.keys_only()};
  request.on_start = [&](const api::ExportStart& start) {
    v1::TablesPart part;
    for (const api::TableHeader& header : start.headers) ToWire(header, *part.add_headers());
    part.set_shards(service.shard().count);
    part.mutable_origins()->Add(start.origins.begin(), start.origins.end());
    part.set_read_only(start.read_only);
    return Send(stream, part);
  };
  request.on_block = [&](api::TableBlock block) {
    v1::TablesPart part;
    part.set_table(static_cast<int>(block.table));
    return Send(stream, part, std::move(block.columns));
  };
  return service.ExportTables(request);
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
                                                 std::vector<api::TableHeader>& headers) {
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
absl::StatusOr<api::ImportCommit> ReceiveCommit(MessageStream& stream,
                                                std::span<const int64_t> versions) {
  v1::ImportReply prepared;
  prepared.set_prepared(true);
  prepared.mutable_versions()->Add(versions.begin(), versions.end());
  RETURN_IF_ERROR(Send(stream, prepared));
  v1::ImportRequest last;
  ASSIGN_OR_RETURN(const std::vector<NamedTensor> tensors, ReceivePart(stream, last));
  if (!last.commit() || !tensors.empty()) return Invalid("only a commit may follow prepare");
  ASSIGN_OR_RETURN(api::ImportCommit commit, CommitFromWire(last));
  stream.Commit();
  return commit;
}

absl::Status HandleImport(api::TableService& service, const CallContext& /*context*/,
                          MessageStream& stream) {
  api::ImportRequest request;
  ASSIGN_OR_RETURN(const v1::ImportRequest first, ReceiveHeaders(stream, request.headers));
  request.replace = first.replace();
  request.device = first.device();
  request.request_id = first.request_id();
  request.estimated = first.estimated();

  bool owes_reply = false;  // each block is acknowledged before the next is read
  bool prepares = false;
  request.next_block = [&]() -> absl::StatusOr<std::optional<api::TableBlock>> {
    if (std::exchange(owes_reply, true)) RETURN_IF_ERROR(Send(stream, v1::ImportReply()));
    v1::ImportRequest part;
    ASSIGN_OR_RETURN(std::vector<NamedTensor> columns, ReceivePart(stream, part));
    if (!part.commit() && !part.prepare()) {
      return api::TableBlock{static_cast<size_t>(part.table()), std::move(columns)};
    }
    if (!columns.empty()) return Invalid("the message that commits has no tensors");
    prepares = !part.commit();
    if (!prepares) stream.Commit();
    return std::nullopt;
  };
  request.await_commit = [&](std::span<const int64_t> versions) {
    return prepares ? ReceiveCommit(stream, versions) : api::ImportCommit();
  };
  // A client's timeout runs from the last message that it received, so keep sending some.
  request.still_working = [&, last = absl::Now()]() mutable {
    if (absl::Now() - last < absl::Milliseconds(250)) return;
    last = absl::Now();
    Send(stream, v1::ImportReply()).IgnoreError();
  };
  ASSIGN_OR_RETURN(const api::ImportReply result, service.ImportTables(request));
  v1::ImportReply reply;
  ToWire(result, reply);
  return Send(stream, reply);
}

}  // namespace

void AddNativeStreamMethods(api::TableService& service, MethodList& list) {
  const auto add = [&](Rpc rpc, auto* handle) {
    list.stream_methods.push_back({InfoOf(rpc).path, InfoOf(rpc).name, AccessFor(rpc),
                                   std::bind_front(handle, std::ref(service))});
  };
  add(Rpc::kExport, HandleExport);
  add(Rpc::kImport, HandleImport);
}

}  // namespace sparseops
