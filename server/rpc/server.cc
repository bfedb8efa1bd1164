#include "server/rpc/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>

#include <chrono>

#include "absl/strings/str_join.h"
#include "server/rpc/address.h"
#include "server/rpc/dispatcher.h"
#include "server/rpc/health.h"

namespace sparseops {
namespace {

// Inside the 30 seconds that Kubernetes waits before it kills a pod.
constexpr std::chrono::seconds kDrainTime(20);

// The methods of several protocols.
template <typename T>
std::vector<T> Join(std::initializer_list<std::span<const T>> lists) {
  std::vector<T> all;
  for (const std::span<const T> list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

class GrpcServer final : public Server {
 public:
  GrpcServer(Engine& engine, int threads, std::function<void()> on_device_lost)
      : health_({"sparseops.v1.SparseOps"}),
        dispatcher_(engine, Join({NativeMethods()}), Join({NativeStreamMethods()}), threads,
                    [&engine, on_device_lost = std::move(on_device_lost)] {
                      if (!engine.Health().ok()) on_device_lost();
                    }) {}

  ~GrpcServer() override {
    if (server_ == nullptr) return;
    health_.StopServing();
    server_->Shutdown(std::chrono::system_clock::now() + kDrainTime);
    dispatcher_.Stop();
  }

  absl::Status Listen(const ServerOptions& options) {
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    std::vector<ListenAddress> addresses;
    std::vector<int> ports(options.listen.size());
    for (size_t i = 0; i < ports.size(); ++i) {
      ASSIGN_OR_RETURN(addresses.emplace_back(), ListenAddress::Parse(options.listen[i]));
      RETURN_IF_ERROR(addresses[i].CheckNotTaken());
      builder.AddListeningPort(addresses[i].text(), grpc::InsecureServerCredentials(), &ports[i]);
    }
    builder.SetMaxReceiveMessageSize(static_cast<int>(options.max_message_bytes));
    // Two servers that shared a port would each get some of the updates.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    // Spares a timer for each call. The dispatcher drops a call that has expired before it runs.
    builder.AddChannelArgument(GRPC_ARG_ENABLE_DEADLINE_CHECKS, 0);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CENSUS, 0);
    // Notices a client that has vanished, which frees what its import or export holds.
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
    builder.RegisterService(&health_);
    builder.RegisterService(&dispatcher_);
    std::unique_ptr<grpc::ServerCompletionQueue> queue = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return absl::UnavailableError(Cat("cannot listen on ",
                                        Quoted(absl::StrJoin(options.listen, ", ")),
                                        ": it is in use, or not an address of this machine"));
    }
    dispatcher_.Start(std::move(queue));
    for (size_t i = 0; i < ports.size(); ++i) addresses_.push_back(addresses[i].WithPort(ports[i]));
    return absl::OkStatus();
  }

  const std::vector<std::string>& addresses() const override { return addresses_; }

 private:
  HealthService health_;
  Dispatcher dispatcher_;
  std::unique_ptr<grpc::Server> server_;
  std::vector<std::string> addresses_;
};

}  // namespace

absl::Status ServerOptions::Check() const {
  for (const std::string& text : listen) {
    ASSIGN_OR_RETURN(const ListenAddress address, ListenAddress::Parse(text));
    if (!address.IsLocal() && !insecure) {
      return Invalid("--listen ", Quoted(text),
                     " would let anyone on the network read and change the tables; pass "
                     "--insecure to accept that");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Engine& engine, const ServerOptions& options,
                                                      std::function<void()> on_device_lost) {
  RETURN_IF_ERROR(options.Check());
  auto server = std::make_unique<GrpcServer>(engine, options.threads, std::move(on_device_lost));
  RETURN_IF_ERROR(server->Listen(options));
  return server;
}

}  // namespace sparseops
