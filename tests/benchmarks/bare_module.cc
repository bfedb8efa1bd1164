// The least that a pooled lookup over gRPC can do. A request is int32 row numbers and a reply is
// float32 sums, with no framing and no checks. Neither end ever sleeps while calls follow closely.

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <sys/mman.h>

#include "absl/synchronization/mutex.h"
#include "common/wire/slices.h"
#include "tests/benchmarks/native.h"

namespace sparseops {
namespace {

using Vector [[gnu::vector_size(32)]] = float;

constexpr int64_t kDim = 64;
constexpr int64_t kVectors = kDim * sizeof(float) / sizeof(Vector);
constexpr int64_t kRowsAhead = 16;
constexpr size_t kHugePage = 2 << 20;
constexpr auto kSpin = std::chrono::milliseconds(2);

[[gnu::target_clones("avx2", "default")]] void Gather(const Vector* rows,
                                                      std::span<const int32_t> keys, int64_t bag,
                                                      Vector* out) {
  const int64_t count = std::ssize(keys);
  for (int64_t first = 0; first < count; first += bag, out += kVectors) {
    Vector sum[kVectors];
#pragma GCC unroll 8
    for (Vector& part : sum) part = Vector{};
    for (int64_t i = first; i < first + bag; ++i) {
      const Vector* ahead = rows + keys[std::min(i + kRowsAhead, count - 1)] * kVectors;
      for (int64_t j = 0; j < kVectors; j += 2) __builtin_prefetch(ahead + j);
#pragma GCC unroll 8
      for (int64_t j = 0; j < kVectors; ++j) sum[j] += rows[keys[i] * kVectors + j];
    }
#pragma GCC unroll 8
    for (int64_t j = 0; j < kVectors; ++j) out[j] = sum[j];
  }
}

// False once the queue has been shut down, or if the operation failed.
bool Await(grpc::CompletionQueue& queue) {
  void* tag = nullptr;
  bool ok = false;
  const auto end = std::chrono::steady_clock::now() + kSpin;
  while (std::chrono::steady_clock::now() < end) {
    const auto status = queue.AsyncNext(&tag, &ok, gpr_time_0(GPR_CLOCK_MONOTONIC));
    if (status != grpc::CompletionQueue::TIMEOUT) return ok;
  }
  return queue.Next(&tag, &ok) && ok;
}

template <typename T>
Tensor Flatten(const grpc::ByteBuffer& buffer) {
  const auto count = static_cast<int64_t>(buffer.Length() / sizeof(T));
  Tensor flat = OrRaise(Tensor::Allocate(kDTypeOf<T>, {count}));
  SliceReader(buffer).Copy(0, static_cast<int>(flat.bytes()), flat.data());
  return flat;
}

// Serves one call at a time.
class Server {
 public:
  Server(const std::vector<Array<float>>& tables, int64_t bag) : bag_(bag) {
    size_t bytes = 0;
    for (const Array<float>& table : tables) {
      if (table.shape(1) != kDim) throw nb::value_error("the dim must be 64");
      bytes += table.nbytes();
    }
    bytes += kHugePage - bytes % kHugePage;
    rows_.reset(static_cast<float*>(std::aligned_alloc(kHugePage, bytes)));
    madvise(rows_.get(), bytes, MADV_HUGEPAGE);
    float* end = rows_.get();
    for (const Array<float>& table : tables) end = std::copy_n(table.data(), table.size(), end);

    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_);
    builder.AddChannelArgument(GRPC_ARG_MINIMAL_STACK, 1);
    builder.RegisterAsyncGenericService(&service_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    thread_ = std::jthread([this] {
      while (ServeOne()) continue;
    });
  }

  ~Server() {
    server_->Shutdown();
    thread_.join();
    queue_->Shutdown();
    Await(*queue_);
  }

  std::string Address() const { return Cat("127.0.0.1:", port_); }

 private:
  bool ServeOne() {
    grpc::GenericServerContext context;
    grpc::GenericServerAsyncReaderWriter stream(&context);
    service_.RequestCall(&context, &stream, queue_.get(), queue_.get(), this);
    if (!Await(*queue_)) return false;
    grpc::ByteBuffer request;
    stream.Read(&request, this);
    if (!Await(*queue_)) return false;
    const Tensor keys = Flatten<int32_t>(request);
    const Tensor sums = OrRaise(Tensor::Allocate(DType::kFloat32, {keys.size() / bag_, kDim}));
    Gather(reinterpret_cast<const Vector*>(rows_.get()), keys.span<int32_t>(), bag_,
           static_cast<Vector*>(sums.data()));
    const grpc::Slice reply = Borrow(sums);
    stream.WriteAndFinish(grpc::ByteBuffer(&reply, 1), {}, grpc::Status::OK, this);
    return Await(*queue_);
  }

  const int64_t bag_;
  std::unique_ptr<float, decltype(&std::free)> rows_ = {nullptr, &std::free};
  int port_ = 0;
  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::jthread thread_;
};

std::shared_ptr<grpc::Channel> Connect(const std::string& address) {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_MINIMAL_STACK, 1);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

class Caller {
 public:
  explicit Caller(const std::string& address) : stub_(Connect(address)) {}

  Tensor Lookup(const Array<int32_t>& keys) {
    const grpc::Slice request(keys.data(), keys.nbytes(), grpc::Slice::STATIC_SLICE);
    grpc::ClientContext context;
    grpc::ByteBuffer reply;
    grpc::Status status;
    const auto call = stub_.PrepareUnaryCall(&context, "/bare/Gather", {&request, 1}, &queue_);
    call->StartCall();
    call->Finish(&reply, &status, this);
    if (!Await(queue_) || !status.ok()) throw std::runtime_error(status.error_message());
    return Flatten<float>(reply);
  }

 private:
  grpc::GenericStub stub_;
  grpc::CompletionQueue queue_;
};

}  // namespace

// NOLINTBEGIN(performance-unnecessary-value-param): the macro declares `module`.
NB_MODULE(benchmark_bare, module) {
  using Keys = Array<int32_t>;
  nb::class_<Server>(module, "Server")
      .def(nb::init<const std::vector<Array<float>>&, int64_t>())
      .def("address", &Server::Address);
  nb::class_<Caller>(module, "Caller")
      .def(nb::init<const std::string&>())
      .def("lookup", [](Caller& caller, const Keys& keys) { return ToNumpy(caller.Lookup(keys)); })
      .def("loop",
           [](Caller& caller, const std::vector<Keys>& calls, const std::vector<double>& due) {
             return Loop(calls, due, [&](const Keys& keys) { caller.Lookup(keys); });
           });
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace sparseops
