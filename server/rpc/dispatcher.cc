#include "server/rpc/dispatcher.h"

#include <grpcpp/server_context.h>
#include <grpcpp/support/async_unary_call.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/sync_stream.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "proto/convert.h"

namespace sparseops {
namespace {

constexpr size_t kMaxQuickBytes = 256 << 10;
constexpr std::chrono::microseconds kSpinTime(400);

// Asks Linux (6.12 and later) for short turns on the CPU. The thread gets no more time in all, but
// when a call wakes it, it goes ahead of a long job instead of waiting for that one's turn to end.
void AskForShortTurns() {
  struct {  // sched_attr, which glibc does not declare
    uint32_t size = sizeof(*this), policy = 0;
    uint64_t flags = 0;
    int32_t nice = 0;
    uint32_t priority = 0;
    uint64_t runtime = 0, deadline = 0, period = 0;
  } attributes;
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) != 0) return;
  attributes.runtime = std::chrono::nanoseconds(kSpinTime).count();
  if (attributes.policy == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

using GrpcStream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

class SyncStream final : public ByteStream {
 public:
  explicit SyncStream(GrpcStream& stream) : stream_(stream) {}
  bool Read(grpc::ByteBuffer& message) override { return stream_.Read(&message); }
  bool Write(const grpc::ByteBuffer& message) override { return stream_.Write(message); }

 private:
  GrpcStream& stream_;
};

StreamMethod AsStream(const Method& method) {
  return {method.path, method.name, method.access, [method](Engine& engine, ByteStream& stream) {
            for (grpc::ByteBuffer request; stream.Read(request);) {
              grpc::ByteBuffer consumed = request;
              const auto reply = method.handle(engine, consumed);
              if (!stream.Write(reply.ok() ? *reply : method.error_reply(request, reply.status())))
                break;
            }
            return absl::OkStatus();
          }};
}

}  // namespace

// One call, from waiting for it to its reply. It owns itself, and is its own tag in the queue.
class Dispatcher::Call {
 public:
  Call(Dispatcher& dispatcher, int method) : dispatcher_(dispatcher), method_(method) {
    ++dispatcher_.calls_;
    grpc::ServerCompletionQueue* queue = dispatcher_.queue_.get();
    dispatcher_.RequestAsyncUnary(method_, &context_, &request_, &responder_, queue, queue, this);
  }

  bool replied() const { return replied_; }
  bool is_change() const { return dispatcher_.methods_[method_].access >= Access::kWrite; }
  bool is_quick() const { return !is_change() && request_.Length() < kMaxQuickBytes; }

  void Proceed(bool ok) {
    Dispatcher& dispatcher = dispatcher_;  // `this` may be gone once it has replied
    if (!ok || replied_) {
      delete this;
      if (--dispatcher.calls_ == 0) dispatcher.calls_.notify_all();
      return;
    }
    // The successor is made after the reply, where its cost delays nobody.
    const int method = method_;
    ++dispatcher.calls_;
    if (is_quick()) {
      Run();
    } else {
      (is_change() ? dispatcher.changes_ : dispatcher.large_reads_).Schedule([this] { Run(); });
    }
    new Call(dispatcher, method);
    if (--dispatcher.calls_ == 0) dispatcher.calls_.notify_all();
  }

 private:
  void Run() {
    replied_ = true;
    if (context_.deadline() < std::chrono::system_clock::now()) {
      return responder_.FinishWithError({grpc::DEADLINE_EXCEEDED, "expired before it ran"}, this);
    }
    const auto reply = dispatcher_.methods_[method_].handle(dispatcher_.engine_, request_);
    if (reply.ok()) return responder_.Finish(*reply, grpc::Status::OK, this);
    dispatcher_.on_error_();
    responder_.FinishWithError(ToWire(reply.status()), this);
  }

  Dispatcher& dispatcher_;
  const int method_;
  grpc::ServerContext context_;
  grpc::ByteBuffer request_;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> responder_{&context_};
  bool replied_ = false;
};

Dispatcher::Dispatcher(Engine& engine, std::span<const Method> methods,
                       std::vector<StreamMethod> stream_methods, int threads,
                       std::function<void()> on_error)
    : engine_(engine),
      threads_(threads),
      on_error_(std::move(on_error)),
      large_reads_(threads),
      changes_(std::max(threads, 4)) {
  for (const Method& method : methods) {
    if (method.error_reply == nullptr) {
      methods_.push_back(method);
    } else {
      stream_methods.push_back(AsStream(method));
    }
  }
  // What protoc's service classes do, for a list of methods.
  using grpc::internal::RpcServiceMethod;
  for (int i = 0; i < std::ssize(methods_); ++i) {
    AddMethod(new RpcServiceMethod(methods_[i].path, RpcServiceMethod::NORMAL_RPC, nullptr));
    MarkMethodRaw(i);
  }
  for (const StreamMethod& method : stream_methods) {
    const auto handle = [method](Dispatcher* self, grpc::ServerContext* /*context*/,
                                 GrpcStream* wire) {
      SyncStream stream(*wire);
      const absl::Status status = method.handle(self->engine_, stream);
      if (!status.ok()) self->on_error_();
      return ToWire(Within(method.name, status));
    };
    using Handler =
        grpc::internal::BidiStreamingHandler<Dispatcher, grpc::ByteBuffer, grpc::ByteBuffer>;
    AddMethod(new RpcServiceMethod(method.path, RpcServiceMethod::BIDI_STREAMING,
                                   new Handler(handle, this)));
  }
}

void Dispatcher::Start(std::unique_ptr<grpc::ServerCompletionQueue> queue) {
  queue_ = std::move(queue);
  for (int method = 0; method < std::ssize(methods_); ++method) {
    for (int i = 0; i < 2 * threads_; ++i) new Call(*this, method);
  }
  for (int i = 0; i < threads_; ++i) {
    pollers_.emplace_back([this] { Poll(); });
  }
}

void Dispatcher::Poll() {
  using Clock = std::chrono::steady_clock;
  using grpc::CompletionQueue;
  AskForShortTurns();
  // Waking from sleep is a large part of a small call, so while small calls follow each other
  // closely one thread waits for the next without sleeping. Under a light load, none does.
  bool busy = false;
  while (true) {
    void* tag = nullptr;
    bool ok = false;
    const Clock::time_point spin_end = Clock::now() + kSpinTime;
    CompletionQueue::NextStatus status = CompletionQueue::TIMEOUT;
    if (busy && !spinning_.test_and_set()) {
      while (status == CompletionQueue::TIMEOUT && Clock::now() < spin_end) {
        status = queue_->AsyncNext(&tag, &ok, gpr_inf_past(GPR_CLOCK_MONOTONIC));
      }
      spinning_.clear();
    }
    if (status != CompletionQueue::GOT_EVENT && !queue_->Next(&tag, &ok)) return;
    auto* call = static_cast<Call*>(tag);
    if (!call->replied()) busy = call->is_quick() && Clock::now() < spin_end;
    call->Proceed(ok);
  }
}

void Dispatcher::Stop() {
  // gRPC aborts if a call is awaited on a queue that has shut down.
  for (int64_t calls = calls_; calls > 0; calls = calls_) calls_.wait(calls);
  queue_->Shutdown();
  pollers_.clear();
}

}  // namespace sparseops
