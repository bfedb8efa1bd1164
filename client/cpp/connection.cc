#include "client/cpp/connection.h"

#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/support/async_stream.h>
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
    "/sparseops.v1.SparseOps/ListOps",     "/sparseops.v1.SparseOps/AlterTable",
    "/sparseops.v1.SparseOps/RunProgram",  "/sparseops.v1.SparseOps/RunUpdateProgram",
    "/sparseops.v1.SparseOps/Export",      "/sparseops.v1.SparseOps/Import",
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

absl::StatusOr<Seconds> TimeoutOf(const ClientOptions& options) {
  const Seconds timeout = std::min(options.timeout.value_or(kForever), kForever);
  if (!(timeout.count() >= 0)) return Invalid("timeout = ", timeout.count(), " is not 0 or more");
  return timeout;
}

absl::Status TimedOut(const std::string& address, Seconds timeout) {
  return absl::DeadlineExceededError(
      Cat("no reply from ", Quoted(address), " within the timeout of ", timeout.count(), " s"));
}

absl::Status Interrupted() { return absl::CancelledError("the call was interrupted"); }

absl::Status Explained(const grpc::Status& status, const std::string& address) {
  if (status.error_code() == grpc::UNAVAILABLE) {
    return Within(Cat("server ", Quoted(address)), FromWire(status));
  }
  // gRPC refuses such a request before the server can say which flag to raise.
  if (status.error_code() == grpc::RESOURCE_EXHAUSTED &&
      status.error_message().starts_with("Received message larger")) {
    return absl::ResourceExhaustedError(
        Cat(status.error_message(), "; raise the server's --max-message-size"));
  }
  return FromWire(status);
}

}  // namespace

// All that gRPC refers to until a call is done.
struct PendingCall {
  // Does the call's I/O on this thread.
  bool WaitUntilDone(Seconds wait) {
    void* tag = nullptr;
    return queue.AsyncNext(&tag, &succeeded, After(wait)) == grpc::CompletionQueue::GOT_EVENT;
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
  bool succeeded = false;  // of the last operation
  std::unique_ptr<grpc::ClientAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>> stream;
};

namespace {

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
    using grpc::internal::RpcMethod;
    const bool streams = static_cast<Method>(methods_.size()) >= Method::kExport;
    methods_.emplace_back(path, streams ? RpcMethod::BIDI_STREAMING : RpcMethod::NORMAL_RPC,
                          channel_);
  }
  Background::Get();
}

absl::StatusOr<grpc::ByteBuffer> Connection::Call(Method method, const grpc::ByteBuffer& request,
                                                  const ClientOptions& options) const {
  RETURN_IF_ERROR(CheckNotForked());
  ASSIGN_OR_RETURN(const Seconds timeout, TimeoutOf(options));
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
      return expired ? TimedOut(address_, timeout) : Interrupted();
    }
  }
  quick = Clock::now() - start < kQuickCall;

  if (call->status.ok()) return std::move(call->reply);
  if (call->status.error_code() == grpc::DEADLINE_EXCEEDED) return TimedOut(address_, timeout);
  return Explained(call->status, address_);
}

absl::StatusOr<std::unique_ptr<MessageStream>> Connection::Start(
    Method method, const ClientOptions& options) const {
  RETURN_IF_ERROR(CheckNotForked());
  ASSIGN_OR_RETURN(const Seconds timeout, TimeoutOf(options));
  std::unique_ptr<MessageStream> stream(
      new MessageStream(address_, {timeout, options.interrupted}));
  PendingCall& call = *stream->call_;
  using Factory =
      grpc::internal::ClientAsyncReaderWriterFactory<grpc::ByteBuffer, grpc::ByteBuffer>;
  call.stream.reset(Factory::Create(channel_.get(), &call.queue, methods_[static_cast<int>(method)],
                                    &call.context, /*start=*/true, &call));
  RETURN_IF_ERROR(stream->Await().status());  // a failure to connect shows in Read
  return stream;
}

MessageStream::MessageStream(std::string address, ClientOptions options)
    : address_(std::move(address)),
      options_(std::move(options)),
      call_(std::make_unique<PendingCall>()),
      last_asked_(Clock::now()) {}

MessageStream::~MessageStream() {
  if (forked) {
    std::ignore = call_.release();  // it is the parent's
  } else if (call_) {
    call_->stream->Finish(&call_->status, call_.get());
    Background::Get().Cancel(std::move(call_));
  }
}

absl::StatusOr<bool> MessageStream::Await() {
  const Clock::time_point start = Clock::now();
  const Seconds timeout = options_.timeout.value_or(kForever);
  while (true) {
    // Messages may follow each other too closely for any one wait to reach the period.
    const Clock::time_point now = Clock::now();
    if (options_.interrupted && now - last_asked_ >= kInterruptPeriod) {
      last_asked_ = now;
      if (options_.interrupted()) break;
    }
    const Seconds left = timeout - (now - start);
    if (call_->WaitUntilDone(std::clamp(left, Seconds(0), kInterruptPeriod)))
      return call_->succeeded;
    if (left.count() > 0) continue;
    end_ = TimedOut(address_, timeout);
    break;
  }
  end_.Update(Interrupted());
  Background::Get().Cancel(std::move(call_));
  return end_;
}

absl::StatusOr<bool> MessageStream::Write(const grpc::ByteBuffer& message, bool last) {
  RETURN_IF_ERROR(CheckNotForked());
  if (!call_ || !call_->succeeded) return false;
  grpc::WriteOptions options;
  if (last) options.set_last_message();
  call_->stream->Write(message, options, call_.get());
  return Await();
}

absl::StatusOr<std::optional<grpc::ByteBuffer>> MessageStream::Read() {
  RETURN_IF_ERROR(CheckNotForked());
  if (call_) {
    call_->stream->Read(&call_->reply, call_.get());
    ASSIGN_OR_RETURN(const bool received, Await());
    if (received) {
      grpc::ByteBuffer message;
      message.Swap(&call_->reply);
      return message;
    }
    call_->stream->Finish(&call_->status, call_.get());
    RETURN_IF_ERROR(Await().status());
    if (!call_->status.ok()) end_ = Explained(call_->status, address_);
    call_.reset();
  }
  RETURN_IF_ERROR(end_);
  return std::nullopt;
}

}  // namespace sparseops::client
