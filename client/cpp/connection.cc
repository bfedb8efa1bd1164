#include "client/cpp/connection.h"

#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/support/async_unary_call.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "proto/convert.h"

namespace sparseops::client {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// In the order of Method.
constexpr const char* kPaths[] = {
    "/sparseops.v1.SparseOps/CreateTable", "/sparseops.v1.SparseOps/DropTable",
    "/sparseops.v1.SparseOps/GetTable",    "/sparseops.v1.SparseOps/ListTables",
    "/sparseops.v1.SparseOps/Lookup",      "/sparseops.v1.SparseOps/Update",
    "/sparseops.v1.SparseOps/Read",        "/sparseops.v1.SparseOps/Write",
    "/sparseops.v1.SparseOps/Delete",      "/sparseops.v1.SparseOps/CallOp",
    "/sparseops.v1.SparseOps/ListOps",
};

constexpr auto kQuickCall = std::chrono::microseconds(200);
constexpr Seconds kInterruptPeriod = std::chrono::milliseconds(50);
constexpr Seconds kForever = std::chrono::years(10);

// gRPC's threads and sockets do not survive a fork, and a call in the child would hang.
bool forked = false;

absl::Status CheckNotForked() {
  if (!forked) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this process was made by fork after its parent had connected, so it cannot make calls; "
      "start it with spawn instead, or fork before the first connect");
}

void SetUpProcess() {
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  // Debian builds Abseil with this debugging aid on, and gRPC takes dozens of locks in a call.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // glibc returns large blocks to the system, so every large message would page-fault afresh.
  // Freeing one block raises its thresholds to that size.
  void* volatile block = std::malloc(16 << 20);
  std::free(block);
}

grpc::ChannelArguments Arguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);  // the server's --max-message-size is the one limit
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, 1 << 20);  // error texts travel as metadata
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // a socket of its own
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  arguments.SetInt(GRPC_ARG_MINIMAL_STACK, 1);  // Call enforces the deadline itself
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // The default bandwidth probe stays on: without it the connection's window stays at 64 KiB
  // whatever else is set, and each larger message costs another round trip.
  return arguments;
}

gpr_timespec After(Seconds wait) {
  if (wait.count() == 0) return gpr_inf_past(GPR_CLOCK_MONOTONIC);  // "now" is rounded up by 1 ms
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_micros(static_cast<int64_t>(wait.count() * 1e6), GPR_TIMESPAN));
}

// All that gRPC refers to until a call is done.
struct PendingCall {
  // Does the call's I/O on this thread.
  bool WaitUntilDone(Seconds wait) {
    void* tag = nullptr;
    bool ok = false;
    return queue.AsyncNext(&tag, &ok, After(wait)) == grpc::CompletionQueue::GOT_EVENT;
  }

  // The same without sleeping. One thread of the process does it at a time; others give up.
  bool PollUntilDone(Clock::time_point end) {
    static std::atomic_flag polling;
    if (polling.test_and_set()) return false;
    bool done = false;
    while (!done && Clock::now() < end) done = WaitUntilDone(Seconds(0));
    polling.clear();
    return done;
  }

  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  grpc::ByteBuffer reply;
  grpc::Status status;
};

// One thread for the process, which does what no caller is waiting for.
class Background {
 public:
  // Starts it on first use.
  static Background& Get() {
    static auto* const background = new Background;
    return *background;
  }

  // gRPC finishes a cancelled call only once its bytes are written, which a stalled server puts
  // off without end. Such calls wait here, so that their callers need not.
  void Cancel(std::unique_ptr<PendingCall> call) {
    call->context.TryCancel();
    if (call->WaitUntilDone(Seconds(0))) return;
    const std::lock_guard lock(mutex_);
    cancelled_.push_back(std::move(call));
  }

 private:
  Background() { std::thread(&Background::Run, this).detach(); }

  void Run() {
    // Waiting on any queue does the I/O of all connections. Left to itself gRPC does that every
    // 5 seconds, so reconnecting would take as long, and so would a server's goodbye.
    PendingCall never_started;
    while (true) {
      std::this_thread::sleep_for(kInterruptPeriod);
      never_started.WaitUntilDone(Seconds(0));
      const std::lock_guard lock(mutex_);
      std::erase_if(cancelled_, [](const auto& call) { return call->WaitUntilDone(Seconds(0)); });
    }
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<PendingCall>> cancelled_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Connection>> Connection::Open(const std::string& address) {
  static std::once_flag once;
  std::call_once(once, SetUpProcess);
  RETURN_IF_ERROR(CheckNotForked());
  if (address.empty() || address.find('\0') != std::string::npos) {
    return Invalid("address ", Quoted(address), " is neither HOST:PORT nor unix:PATH");
  }
  return std::shared_ptr<const Connection>(new Connection(address), [](const Connection* closed) {
    if (!forked) delete closed;  // a child would shut down its parent's socket
  });
}

Connection::Connection(const std::string& address)
    : address_(address),
      quick_(std::size(kPaths)),
      channel_(
          grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), Arguments())) {
  for (const char* path : kPaths) {
    methods_.emplace_back(path, grpc::internal::RpcMethod::NORMAL_RPC, channel_);
  }
  Background::Get();
}

absl::StatusOr<grpc::ByteBuffer> Connection::Call(Method method, const grpc::ByteBuffer& request,
                                                  const ClientOptions& options) const {
  RETURN_IF_ERROR(CheckNotForked());
  const Seconds timeout = std::min(options.timeout.value_or(kForever), kForever);
  if (!(timeout.count() >= 0)) return Invalid("timeout = ", timeout.count(), " is not 0 or more");
  const auto timed_out = [&] {
    return absl::DeadlineExceededError(
        Cat("no reply from ", Quoted(address_), " within the timeout of ", timeout.count(), " s"));
  };

  const Clock::time_point start = Clock::now();
  auto call = std::make_unique<PendingCall>();
  if (options.timeout) call->context.set_deadline(After(timeout));
  // What a generated stub does. The generic stub cannot use registered methods.
  auto* const reader = grpc::internal::ClientAsyncResponseReaderHelper::Create<grpc::ByteBuffer>(
      channel_.get(), &call->queue, methods_[static_cast<int>(method)], &call->context, request);
  reader->StartCall();
  reader->Finish(&call->reply, &call->status, call.get());

  // Waking from sleep is a large part of a small call, so poll while calls are that small.
  std::atomic<bool>& quick = quick_[static_cast<int>(method)];
  bool done = quick && call->PollUntilDone(start + kQuickCall);
  while (!done) {
    const Seconds left = timeout - (Clock::now() - start);
    done = call->WaitUntilDone(std::clamp(left, Seconds(0), kInterruptPeriod));
    const bool expired = left.count() <= 0;
    if (!done && (expired || (options.interrupted && options.interrupted()))) {
      Background::Get().Cancel(std::move(call));
      return expired ? timed_out() : absl::CancelledError("the call was interrupted");
    }
  }
  quick = Clock::now() - start < kQuickCall;

  switch (call->status.error_code()) {
    case grpc::OK:
      return std::move(call->reply);
    case grpc::DEADLINE_EXCEEDED:
      return timed_out();
    case grpc::UNAVAILABLE:
      return Within(Cat("server ", Quoted(address_)), FromWire(call->status));
    case grpc::RESOURCE_EXHAUSTED:
      // gRPC refuses such a request before the server can say which flag to raise.
      if (!call->status.error_message().starts_with("Received message larger")) break;
      return absl::ResourceExhaustedError(
          Cat(call->status.error_message(), "; raise the server's --max-message-size"));
    default:
      break;
  }
  return FromWire(call->status);
}

}  // namespace sparseops::client
