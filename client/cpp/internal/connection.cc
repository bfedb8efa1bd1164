#include "client/cpp/internal/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/async_unary_call.h>

#include "absl/strings/numbers.h"
#include "client/cpp/internal/security.h"
#include "client/cpp/internal/session.h"
#include "common/wire/attempt.h"
#include "common/wire/convert.h"

namespace sparseops::client {
namespace {

// A request this large is announced, so that an overloaded server can refuse it before it comes.
constexpr size_t kLargeRequestBytes = 256 << 10;
constexpr std::chrono::seconds kPauseOfSessions(1);
// Idle ones count against a proxy's limit of streams, which is often 100.
constexpr int kMaxSessions = 64;

constexpr std::string_view kService = "/sparseops.v1.SparseOps/";
// In the order of Method.
constexpr const char* kPaths[kMethods] = {
    "/sparseops.v1.SparseOps/GetTable",    "/sparseops.v1.SparseOps/ListTables",
    "/sparseops.v1.SparseOps/Lookup",      "/sparseops.v1.SparseOps/Read",
    "/sparseops.v1.SparseOps/CallOp",      "/sparseops.v1.SparseOps/ListOps",
    "/sparseops.v1.SparseOps/RunProgram",  "/sparseops.v1.SparseOps/Export",
    "/sparseops.v1.SparseOps/CreateTable", "/sparseops.v1.SparseOps/AlterTable",
    "/sparseops.v1.SparseOps/RenameTable", "/sparseops.v1.SparseOps/DropTable",
    "/sparseops.v1.SparseOps/Update",      "/sparseops.v1.SparseOps/Write",
    "/sparseops.v1.SparseOps/Delete",      "/sparseops.v1.SparseOps/RunUpdateProgram",
    "/sparseops.v1.SparseOps/Import",
};

grpc::ChannelArguments Arguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);  // the server's --max-message-size is the one limit
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, 1 << 20);  // error texts travel as metadata
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // a socket of its own
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  arguments.SetInt(GRPC_ARG_MINIMAL_STACK, 1);  // the client enforces deadlines itself
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5000);  // in fact, the time to connect in
  // A restarted pod has a new address, and a lost machine closes no socket.
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // The default bandwidth probe stays on: without it the connection's window stays at 64 KiB
  // whatever else is set, and each larger message costs another round trip.
  return arguments;
}

std::shared_ptr<const Channel> WithMethods(const std::shared_ptr<grpc::Channel>& grpc) {
  using grpc::internal::RpcMethod;
  Channel channel = {grpc};
  for (int i = 0; i < kMethods; ++i) {
    const auto method = static_cast<Method>(i);
    const bool streams = method == Method::kExport || method == Method::kImport;
    channel.methods.emplace_back(kPaths[i],
                                 streams ? RpcMethod::BIDI_STREAMING : RpcMethod::NORMAL_RPC, grpc);
  }
  channel.methods.emplace_back("/sparseops.v1.SparseOps/Session", RpcMethod::BIDI_STREAMING, grpc);
  return std::make_shared<const Channel>(std::move(channel));
}

absl::Status NoAddress(std::string_view text) {
  return Invalid("address ", Quoted(text), " is neither HOST:PORT nor unix:PATH");
}

// gRPC says so only in words. Others count as an attempt that got out, which is the safe mistake.
bool NeverLeft(std::string_view message) {
  return message.starts_with("failed to connect to all addresses") ||
         message.starts_with("connections to all backends failing") ||
         message.starts_with("DNS resolution failed") || message.starts_with("empty address list");
}

// The server's gRPC refuses such a request before the server can answer.
bool IsTooLarge(const grpc::Status& status) {
  return status.error_code() == grpc::RESOURCE_EXHAUSTED &&
         status.error_message().starts_with("Received message larger");
}

// Whether the status is the server's own. Any other was made up on the way, by a proxy or by gRPC,
// and whatever its code, it does not say what became of the request.
bool IsAnswered(const Attempt& attempt) {
  if (attempt.in_session && attempt.mishap == Mishap::kNone) return true;  // it came in a reply
  if (attempt.status.ok()) return !attempt.in_session;
  return attempt.context.GetServerTrailingMetadata().contains("sparseops-verdict") ||
         IsTooLarge(attempt.status);
}

// HTTP's 401, 403 and 404, with which a proxy or another service turns a call away at the door.
bool IsTurnedAway(grpc::StatusCode code) {
  return code == grpc::UNAUTHENTICATED || code == grpc::PERMISSION_DENIED ||
         code == grpc::UNIMPLEMENTED;
}

std::string Describe(const grpc::Status& status) {
  const std::string message = status.error_message();
  if (status.error_code() == grpc::UNAVAILABLE) return message;
  return Cat(absl::StatusCodeToString(static_cast<absl::StatusCode>(status.error_code())),
             " from a proxy or the network: ", message);
}

std::optional<Seconds> PushbackOf(const Attempt& attempt) {
  if (attempt.pushback) return attempt.pushback;
  const auto& metadata = attempt.context.GetServerTrailingMetadata();
  const auto found = metadata.find("grpc-retry-pushback-ms");
  uint32_t milliseconds = 0;
  if (found == metadata.end() ||
      !absl::SimpleAtoi({found->second.data(), found->second.size()}, &milliseconds)) {
    return std::nullopt;
  }
  return std::chrono::milliseconds(milliseconds);
}

}  // namespace

absl::StatusOr<std::shared_ptr<Connection>> Connection::Open(const std::string& address,
                                                             const ClientOptions& options,
                                                             Role role) {
  if (address.empty() || address.find('\0') != std::string::npos) return NoAddress(address);
  RETURN_IF_ERROR(CheckToken(options, address));
  grpc::ChannelArguments arguments = Arguments();
  if (role.replica) arguments.SetLoadBalancingPolicyName("round_robin");
  std::shared_ptr<grpc::ChannelCredentials> credentials = grpc::InsecureChannelCredentials();
  if (options.tls) {
    ASSIGN_OR_RETURN(const Pems pems, ReadPems(*options.tls));
    credentials = grpc::SslCredentials({pems.ca, pems.key, pems.cert});
    const std::string& name = options.tls->server_name;
    if (!name.empty()) arguments.SetSslTargetNameOverride(name);
  }

  const std::shared_ptr<Connection> connection(new Connection);
  connection->address_ = address;
  connection->shard_ = std::move(role.shard);
  if (!options.token.empty()) connection->authorization_ = Cat("Bearer ", options.token);
  connection->tls_ = options.tls.has_value();
  connection->replica_ = role.replica;
  connection->shared_memory_ = options.shared_memory;
  connection->dialer_.emplace([address, credentials, arguments] {
    return WithMethods(grpc::CreateCustomChannel(address, credentials, arguments));
  });
  // What gRPC cannot parse gives a channel that fails every call.
  if (connection->dialer_->Current()->grpc->GetState(false) != GRPC_CHANNEL_IDLE) {
    return NoAddress(address);
  }
  return connection;
}

void Connection::AddMetadata(Attempt& attempt) const {
  if (!authorization_.empty()) attempt.context.AddMetadata("authorization", authorization_);
  if (!shard_.empty()) attempt.context.AddMetadata("sparseops-shard", shard_);
}

void Connection::AddAttempt(Attempt& attempt, Method method, Timeout time_left) const {
  if (!IsChange(method)) return;
  v1::ChangeAttempt wire;
  attempt.change =
      guard_.Begin(time_left ? std::optional(Later(Clock::now(), time_left)) : std::nullopt, wire);
  attempt.context.AddMetadata(kAttemptKey, wire.SerializeAsString());
}

bool Connection::Settle(const Attempt& attempt) const {
  std::optional<v1::ServerTime> time = attempt.server_time;
  if (!time && attempt.change) {
    const auto& metadata = attempt.context.GetServerTrailingMetadata();
    if (const auto found = metadata.find(kServerTimeKey); found != metadata.end()) {
      time.emplace().ParseFromArray(found->second.data(), static_cast<int>(found->second.size()));
    }
  }
  // An error without the time may be a proxy's, which can still deliver the change.
  if (!time && attempt.change && !attempt.status.ok()) Withdraw(*attempt.change);
  if (!time) return false;
  // A refusal may have come before the server read the attempt.
  guard_.Heard(*time, attempt.status.ok() ? attempt.change : std::nullopt);
  return attempt.change && attempt.status.error_code() == grpc::DEADLINE_EXCEEDED &&
         Clock::now() < attempt.change->halfway;
}

void Connection::OpenStream(Attempt& attempt, int method, Queue& queue) const {
  AddMetadata(attempt);
  using Factory =
      grpc::internal::ClientAsyncReaderWriterFactory<grpc::ByteBuffer, grpc::ByteBuffer>;
  const std::shared_ptr<const Channel> channel = dialer_->Current();
  attempt.stream.reset(Factory::Create(channel->grpc.get(), queue.get(), channel->methods[method],
                                       &attempt.context,
                                       /*start=*/true, &attempt));
}

std::unique_ptr<Session> Connection::SessionFor(const grpc::ByteBuffer& request,
                                                Queue& queue) const {
  if (Clock::now() < no_sessions_until_.load(std::memory_order_relaxed)) return nullptr;
  // gRPC spreads only whole streams over the addresses of a replica.
  if (!shared_memory_ && (replica_ || request.Length() >= kLargeRequestBytes)) return nullptr;
  if (std::unique_ptr<Attempt> idle = queue.Reuse(*this)) {
    return std::unique_ptr<Session>(static_cast<Session*>(idle.release()));
  }
  if (session_count_.use_count() > kMaxSessions) return nullptr;
  auto session = std::make_unique<Session>(shared_memory_, session_count_);
  session->server = weak_from_this();
  session->in_session = true;
  OpenStream(*session, kMethods, queue);
  return session;
}

std::unique_ptr<Attempt> Connection::StartCall(Method method, const grpc::ByteBuffer& request,
                                               Timeout time_left, Queue& queue) const {
  if (std::unique_ptr<Session> session = SessionFor(request, queue)) {
    session->Start(kPaths[static_cast<int>(method)] + kService.size(), request, time_left,
                   IsChange(method) ? &guard_ : nullptr);
    return session;
  }
  auto attempt = std::make_unique<Attempt>();
  AddMetadata(*attempt);
  AddAttempt(*attempt, method, time_left);
  if (const size_t bytes = request.Length(); bytes >= kLargeRequestBytes) {
    attempt->context.AddMetadata("sparseops-request-bytes", Cat(bytes));
  }
  if (time_left) attempt->context.set_deadline(After(*time_left));
  const std::shared_ptr<const Channel> channel = dialer_->Current();
  // What a generated stub does. The generic stub cannot use registered methods.
  auto* const reader = grpc::internal::ClientAsyncResponseReaderHelper::Create<grpc::ByteBuffer>(
      channel->grpc.get(), queue.get(), channel->methods[static_cast<int>(method)],
      &attempt->context, request);
  reader->StartCall();
  reader->Finish(&attempt->reply, &attempt->status, attempt.get());
  return attempt;
}

std::unique_ptr<Attempt> Connection::StartStream(Method method, Queue& queue) const {
  auto attempt = std::make_unique<Attempt>();
  AddAttempt(*attempt, method, std::nullopt);
  OpenStream(*attempt, static_cast<int>(method), queue);
  return attempt;
}

// For a server that has never been reached. gRPC's own words seldom point at the cause.
std::string_view Connection::Hint(std::string_view message) const {
  const auto has = [&](const char* words) { return message.find(words) != message.npos; };
  if (has("Connection refused") || has("No such file") || has("resol")) return "";
  if (!tls_) return "; if the server uses TLS, set tls";
  if (has("Peer name")) return "; set the TLS server_name to a name that it has";
  if (has("empty address list")) return "; check that the TLS ca, cert and key are valid";
  return "; check that the server uses TLS, that the TLS ca signed its certificate, and that it "
         "accepts this client's cert and key if it asks for them";
}

Failure Connection::Judge(const Attempt& attempt, bool change) const {
  if (Settle(attempt) || attempt.mishap == Mishap::kStale) return {.resend = true};
  const grpc::StatusCode code = attempt.status.error_code();
  const bool answered = IsAnswered(attempt);
  // A server that stops cancels its calls.
  if (code == grpc::UNAVAILABLE || code == grpc::CANCELLED) return Lost(attempt, answered, change);
  if (attempt.mishap != Mishap::kNone) {
    no_sessions_until_ = Clock::now() + kPauseOfSessions;
    const bool refused =
        answered ? !IsOutcomeUnknown(FromWire(attempt.status)) : IsTurnedAway(code);
    if (refused || attempt.mishap == Mishap::kRefused) return {.resend = true};
    return Lost(attempt, answered, change);
  }
  if (!answered) return Lost(attempt, answered, change);

  ever_reached_.store(true, std::memory_order_relaxed);
  // A replica's address may stand for several servers, of which another is still silent.
  if (!replica_) dialer_->MarkFound();
  if (code != grpc::RESOURCE_EXHAUSTED) return {FromWire(attempt.status)};
  if (IsTooLarge(attempt.status)) {
    return {absl::ResourceExhaustedError(
        Cat(attempt.status.error_message(), "; raise the server's --max-message-size"))};
  }
  return {FromWire(attempt.status), false, true, PushbackOf(attempt)};
}

Failure Connection::Lost(const Attempt& attempt, bool answered, bool change) const {
  dialer_->MarkLost(attempt.start);
  const std::string message = answered ? attempt.status.error_message() : Describe(attempt.status);
  const bool sent = !NeverLeft(message);
  // So a wrong address, or a wrong password for a proxy, ends with the connect timeout.
  if (sent && !IsTurnedAway(attempt.status.error_code())) ever_reached_ = true;
  return {absl::UnavailableError(Cat("server ", Quoted(address_), ": ", message,
                                     ever_reached_ || sent ? "" : Hint(message))),
          change && sent, ever_reached_};
}

}  // namespace sparseops::client
