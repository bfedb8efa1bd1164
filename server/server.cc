#include "server/server.h"

#include <grpc/grpc.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/resource_quota.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <future>
#include <optional>

#include "server/engine/engine.h"
#include "server/net/acceptor.h"
#include "server/protocols/health.h"
#include "server/protocols/native/methods.h"
#include "server/protocols/open_inference/methods.h"
#include "server/protocols/reflection.h"
#include "server/security/tls.h"
#include "server/transport/dispatcher.h"

namespace sparseops {
namespace {

// How long a stopping server waits for calls. Kubernetes kills a pod after 30 seconds.
constexpr std::chrono::seconds kDrainTime(20);
// How long it waits for clients that have stopped sending or reading.
constexpr std::chrono::seconds kPatience(1);
// How long it then waits for the last replies to leave, and for clients to hang up.
constexpr std::chrono::milliseconds kGoodbyeTime(200);
// From this --memory-limit up, gRPC may buffer more in order to receive large requests sooner.
constexpr int64_t kAmpleMemory = int64_t{2} << 30;

Acceptor::Limits ConnectionLimits(const ServerOptions& options) {
  constexpr int64_t kConnectionBytes = 32 << 10;  // gRPC keeps 20 KiB for an idle one
  constexpr int64_t kFewestConnections = 1024;
  // These are kept for the log, snapshots, certificates and the probe port. Each stream may need
  // one more.
  constexpr int64_t kOwnDescriptors = 128;
  const int64_t affordable = MemoryShares(options.memory_limit).process / kConnectionBytes;
  return {std::max(affordable, kFewestConnections), kOwnDescriptors + options.max_streams};
}

// Streams that stay open, which --max-streams bounds, must not crowd out other calls.
int CallsPerConnection(const ServerOptions& options) {
  const int64_t calls = MemoryShares(options.memory_limit).process / 4 / CallMemory::kCallBytes;
  return static_cast<int>(std::clamp<int64_t>(int64_t{2} * options.max_streams, calls, INT32_MAX));
}

std::set<std::string> ServiceNames() {
  return {"grpc.health.v1.Health", kNativeServiceName, kKserveServiceName};
}

MethodList AllMethods(Engine& engine, const HealthService& health, const ServerOptions& options) {
  MethodList list;
  AddNativeMethods(engine, list);
  AddNativeStreamMethods(engine, list);
  AddKserveMethods(engine,
                   {.allow_shared_memory = options.allow_shared_memory,
                    .max_message_bytes = options.max_message_bytes,
                    .live = [&engine] { return !engine.storage_stats().log_broken; },
                    .ready = [&health] { return health.serving(); }},
                   list);
  AddReflectionMethods(ServiceNames(), list);
  health.AddMethods(list);
  return list;
}

TransportParts PartsForTransport(const ServerParts& parts, grpc::ResourceQuota& quota) {
  return {.shard = parts.engine.shard(),
          .table_memory = parts.engine.memory(),
          .credentials = parts.credentials,
          .metrics = parts.metrics,
          .limit_buffers = [&quota](int64_t bytes) { quota.Resize(bytes); },
          .on_failure =
              [parts] {
                if (!parts.engine.Health().ok()) parts.on_device_lost();
              }};
}

class GrpcServer final : public Server {
 public:
  GrpcServer(const ServerParts& parts, const ServerOptions& options)
      : health_(ServiceNames(), parts.probes),
        dispatcher_(PartsForTransport(parts, quota_), options,
                    AllMethods(parts.engine, health_, options)),
        report_(parts.metrics, [this](MetricWriter& out) { dispatcher_.Report(out); }) {}

  bool Stop() override {
    health_.StopServing();
    dispatcher_.activity().Drain(kDrainTime, kPatience);
    accepting_.reset();
    acceptor_.reset();
    shutdown_ = std::async(std::launch::async, [this] {
      server_->Shutdown(std::chrono::system_clock::now() + kGoodbyeTime);
      dispatcher_.Stop();
    });
    const bool closed = shutdown_.wait_for(kPatience) == std::future_status::ready;
    dispatcher_.activity().WaitForWork();
    return closed;
  }

  absl::Status Listen(const ServerParts& parts, const ServerOptions& options) {
    std::vector<std::unique_ptr<Listener>> listeners;
    for (const std::string& text : options.listen) {
      ASSIGN_OR_RETURN(const ListenAddress address, ListenAddress::Parse("--listen", text));
      ASSIGN_OR_RETURN(listeners.emplace_back(),
                       Within(Cat("cannot listen on ", Quoted(text)), Listener::Open(address)));
      addresses_.push_back(listeners.back()->address());
    }
    RETURN_IF_ERROR(StartGrpc(options, parts.credentials));
    acceptor_.emplace(std::move(listeners), ConnectionLimits(options),
                      [this](int listener, int socket) {
                        Intake::NewConnectionParameters connection = {listener, socket};
                        intake_->HandleNewConnection(&connection);
                      });
    accepting_.emplace(parts.probes, Probes::Kind::kReadiness,
                       [this] { return acceptor_->CheckAccepting(); });
    return absl::OkStatus();
  }

  const std::vector<std::string>& addresses() const override { return addresses_; }

 private:
  using Intake = grpc::experimental::ExternalConnectionAcceptor;

  absl::Status StartGrpc(const ServerOptions& options, const Credentials& credentials) {
    grpc::ServerBuilder builder;
    intake_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        PortCredentials(credentials));
    builder.SetMaxReceiveMessageSize(static_cast<int>(options.max_message_bytes));
    builder.SetResourceQuota(quota_);
    // gRPC's probe of the bandwidth lets every new call send many MiB before it can be refused.
    // Without it the limit is 64 KiB, and a larger request takes one more round trip.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE,
                               options.memory_limit >= kAmpleMemory ? 1 : 0);
    // gRPC sets up every call that arrives before we can refuse it. Clients hold back the rest.
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, CallsPerConnection(options));
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    // This saves a timer for each call. The transport drops a call that has expired before it runs.
#ifdef GRPC_ARG_ENABLE_DEADLINE_CHECKS  // gone from later releases
    builder.AddChannelArgument(GRPC_ARG_ENABLE_DEADLINE_CHECKS, 0);
#endif
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CENSUS, 0);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);  // see compression.h
    // A client that never speaks, or that has vanished, loses its socket and what its calls hold.
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 20'000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    // Clients may ping the server too while they wait.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
    if (options.max_connection_age > 0) {
      builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                                 static_cast<int>(std::ceil(options.max_connection_age * 1000)));
    }
    builder.RegisterService(&dispatcher_);
    std::unique_ptr<grpc::ServerCompletionQueue> queue = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return absl::InternalError("gRPC could not start");
    dispatcher_.Start(std::move(queue));
    return absl::OkStatus();
  }

  grpc::ResourceQuota quota_;
  HealthService health_;
  Dispatcher dispatcher_;
  Metrics::Source report_;
  std::unique_ptr<Intake> intake_;  // it also keeps the port's credentials alive
  std::unique_ptr<grpc::Server> server_;
  std::optional<Acceptor> acceptor_;
  std::optional<Probes::Check> accepting_;
  std::vector<std::string> addresses_;
  std::future<void> shutdown_;
};

}  // namespace

absl::Status ServerOptions::Check() const {
  const bool guarded = security.has_tls() && (security.has_tokens() || security.has_client_ca());
  for (const std::string& text : listen) {
    ASSIGN_OR_RETURN(const ListenAddress address, ListenAddress::Parse("--listen", text));
    if (address.IsLocal() || guarded || security.insecure) continue;
    return Invalid("--listen ", Quoted(text), " would let anyone on the network ",
                   security.has_tokens() ? "read the tokens" : "read and change the tables",
                   "; it needs --tls-cert and --tls-key, and --token-file or --tls-client-ca. Or "
                   "pass --insecure to accept that");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerParts& parts,
                                                      const ServerOptions& options) {
  RETURN_IF_ERROR(options.Check());
  grpc_init();  // never undone: gRPC's last shutdown may wait 10 s for a thread of its own
  auto server = std::make_unique<GrpcServer>(parts, options);
  RETURN_IF_ERROR(server->Listen(parts, options));
  return server;
}

}  // namespace sparseops
