#include "client/cpp/internal/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "absl/strings/numbers.h"
#include "client/cpp/internal/addresses.h"
#include "client/cpp/internal/grpc_errors.h"
#include "client/cpp/internal/security.h"
#include "client/cpp/internal/session.h"
#include "common/wire/attempt.h"
#include "common/wire/convert.h"

namespace sparseops::client {
namespace {

// The size of a request this large is sent ahead in its metadata, so that an overloaded server can
// refuse it before it arrives.
constexpr int64_t kLargeRequestBytes = 256 << 10;
// After a session fails, plain calls are used for this long.
constexpr std::chrono::seconds kSessionPause(1);
// Idle sessions count against a proxy's limit on streams, which is often 100.
constexpr int kMaxSessions = 64;

grpc::ChannelArguments ChannelArguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);  // the server's --max-message-size is the only limit
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, 1 << 20);  // error messages travel as metadata
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // each channel has its own socket
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  arguments.SetInt(GRPC_ARG_MINIMAL_STACK, 1);  // the client enforces deadlines itself
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // Despite its name, this is how long one attempt to connect may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5000);
  // A restarted pod has a new address, and a machine that is lost does not close its sockets.
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // The bandwidth probe is left on. Without it the connection's window stays at 64 KiB whatever
  // else is set, and each larger message costs another round trip.
  return arguments;
}

// Whether the attempt's status comes from the server itself. Any other was made up on the way, by a
// proxy or by gRPC, and whatever its code is, it does not say what became of the request.
bool IsFromServer(const Attempt& attempt) {
  // A session that works carries each status in a reply.
  if (attempt.in_session && attempt.session_failure == SessionFailure::kNone) return true;
  if (attempt.status.ok()) return !attempt.in_session;
  return attempt.context.GetServerTrailingMetadata().contains("sparseops-verdict") ||
         WasTooLarge(attempt.status);
}

// These codes stand for HTTP's 401, 403 and 404, with which a proxy or some other service refuses a
// call without passing it on.
bool IsRefusedByProxy(grpc::StatusCode code) {
  return code == grpc::UNAUTHENTICATED || code == grpc::PERMISSION_DENIED ||
         code == grpc::UNIMPLEMENTED;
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
  if (address.find('\0') != std::string::npos) return BadAddressError(address);
  RETURN_IF_ERROR(CheckToken(options, address));
  grpc::ChannelArguments arguments = ChannelArguments();
  if (role.replica) arguments.SetLoadBalancingPolicyName("round_robin");
  std::shared_ptr<grpc::ChannelCredentials> credentials = grpc::InsecureChannelCredentials();
  if (options.tls) {
    ASSIGN_OR_RETURN(const grpc::SslCredentialsOptions pems, ReadPems(*options.tls));
    credentials = grpc::SslCredentials(pems);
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
    return std::make_shared<const Channel>(
        grpc::CreateCustomChannel(address, credentials, arguments));
  });
  // For an address that it cannot parse, gRPC makes a channel that has already failed.
  if (connection->dialer_->Current()->State(/*try_to_connect=*/false) != GRPC_CHANNEL_IDLE) {
    return BadAddressError(address);
  }
  return connection;
}

void Connection::AddMetadata(Attempt& attempt) const {
  if (!authorization_.empty()) attempt.context.AddMetadata("authorization", authorization_);
  if (!shard_.empty()) attempt.context.AddMetadata("sparseops-shard", shard_);
}

std::unique_ptr<Attempt> Connection::NewAttempt(Rpc rpc, Timeout time_left) const {
  auto attempt = std::make_unique<Attempt>();
  AddMetadata(*attempt);
  if (time_left) attempt->context.set_deadline(DeadlineAfter(*time_left));
  if (!IsChange(rpc)) return attempt;
  v1::ChangeAttempt wire;
  attempt->change =
      guard_.Begin(time_left ? std::optional(Later(Clock::now(), time_left)) : std::nullopt, wire);
  attempt->context.AddMetadata(kAttemptKey, wire.SerializeAsString());
  return attempt;
}

std::unique_ptr<Session> Connection::SessionFor(const Message& request, Queue& queue) const {
  if (Clock::now() < no_sessions_until_.load(std::memory_order_relaxed)) return nullptr;
  // gRPC spreads whole streams over a replica's servers, so a session would stay with one of them.
  if (!shared_memory_ && (replica_ || request.size() >= kLargeRequestBytes)) return nullptr;
  if (std::unique_ptr<Attempt> idle = queue.Reuse(*this)) {
    return std::unique_ptr<Session>(static_cast<Session*>(idle.release()));
  }
  if (session_count_.use_count() > kMaxSessions) return nullptr;
  auto session = std::make_unique<Session>(shared_memory_, session_count_);
  session->server = weak_from_this();
  AddMetadata(*session);
  dialer_->Current()->StartSession(*session, queue);
  return session;
}

std::unique_ptr<Attempt> Connection::StartCall(Rpc rpc, const Message& request, Timeout time_left,
                                               Queue& queue) const {
  if (std::unique_ptr<Session> session = SessionFor(request, queue)) {
    session->Start(rpc, request, time_left, guard_);
    return session;
  }
  std::unique_ptr<Attempt> attempt = NewAttempt(rpc, time_left);
  if (const int64_t bytes = request.size(); bytes >= kLargeRequestBytes) {
    attempt->context.AddMetadata("sparseops-request-bytes", Cat(bytes));
  }
  // A plain call has no region, so it must carry any tensors that were left for one.
  std::optional<Message> whole;
  if (!request.tensors.empty()) whole.emplace(request).EncodeTensors();
  dialer_->Current()->StartCall(rpc, whole ? whole->encoded : request.encoded, *attempt, queue);
  return attempt;
}

std::unique_ptr<Attempt> Connection::StartStream(Rpc rpc, Queue& queue) const {
  std::unique_ptr<Attempt> attempt = NewAttempt(rpc, std::nullopt);
  dialer_->Current()->StartStream(rpc, *attempt, queue);
  return attempt;
}

bool Connection::UpdateGuard(const Attempt& attempt) const {
  std::optional<v1::ServerTime> time = attempt.server_time;
  if (!time && attempt.change) {
    const auto& metadata = attempt.context.GetServerTrailingMetadata();
    if (const auto found = metadata.find(kServerTimeKey); found != metadata.end()) {
      time.emplace().ParseFromArray(found->second.data(), static_cast<int>(found->second.size()));
    }
  }
  // An error without the server's time may come from a proxy, which can still deliver the change.
  if (!time && attempt.change && !attempt.status.ok()) Withdraw(*attempt.change);
  if (!time) return false;
  // A server may refuse a change before it has read the withdrawals that came with it.
  guard_.OnReply(*time, attempt.status.ok() ? attempt.change : std::nullopt);
  return attempt.change && attempt.status.error_code() == grpc::DEADLINE_EXCEEDED &&
         Clock::now() < attempt.change->halfway;
}

Outcome Connection::Finish(const Attempt& attempt, bool is_change) const {
  if (UpdateGuard(attempt) || attempt.session_failure == SessionFailure::kAlreadyClosed) {
    return {.resend = true};
  }
  const grpc::StatusCode code = attempt.status.error_code();
  // CANCELLED is what a server's calls get when it stops.
  if (code == grpc::UNAVAILABLE || code == grpc::CANCELLED) return ServerLost(attempt, is_change);
  if (attempt.session_failure != SessionFailure::kNone) {
    no_sessions_until_ = Clock::now() + kSessionPause;
    const bool was_not_run = attempt.session_failure == SessionFailure::kRefused ||
                             (IsFromServer(attempt) ? !IsOutcomeUnknown(FromWire(attempt.status))
                                                    : IsRefusedByProxy(code));
    return was_not_run ? Outcome{.resend = true} : ServerLost(attempt, is_change);
  }
  if (!IsFromServer(attempt)) return ServerLost(attempt, is_change);

  ever_reached_.store(true, std::memory_order_relaxed);
  // A replica's address may stand for several servers, and another of them may still be silent.
  if (!replica_) dialer_->MarkFound();
  if (code != grpc::RESOURCE_EXHAUSTED) return {FromWire(attempt.status)};
  if (WasTooLarge(attempt.status)) {
    return {absl::ResourceExhaustedError(
        Cat(attempt.status.error_message(), "; raise the server's --max-message-size"))};
  }
  return {
      .status = FromWire(attempt.status), .ever_reached = true, .pushback = PushbackOf(attempt)};
}

Outcome Connection::ServerLost(const Attempt& attempt, bool is_change) const {
  dialer_->MarkLost(attempt.start);
  const absl::Status status = FromWire(attempt.status);
  std::string message = Cat(status.message());
  if (!absl::IsUnavailable(status) && !IsFromServer(attempt)) {
    message =
        Cat(absl::StatusCodeToString(status.code()), " from a proxy or the network: ", message);
  }
  const bool sent = !WasNeverSent(attempt.status);
  // A wrong address or a wrong password for a proxy does not count as reaching the server, so the
  // call ends with the connect timeout.
  if (sent && !IsRefusedByProxy(attempt.status.error_code())) ever_reached_ = true;
  if (!sent && !ever_reached_) message += ConnectionAdvice(message, tls_);
  return {.status = absl::UnavailableError(Cat("server ", Quoted(address_), ": ", message)),
          .may_have_applied = is_change && sent,
          .ever_reached = ever_reached_};
}

}  // namespace sparseops::client
