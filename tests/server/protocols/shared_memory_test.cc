// Counts how often the server copies tensors that travel through a shared region. Every copy needs
// a destination, and that is either the region or memory that the meter sees. This program has the
// server's operator new, so the meter sees containers too.
#include <grpcpp/server_builder.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "common/wire/envelope.h"
#include "kernels/base/memory_meter.h"
#include "server/engine/engine.h"
#include "server/protocols/native/methods.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

// Adds up all that a call allocates, however soon it is freed.
struct CountingAccount final : MemoryMeter::Account {
  absl::Status Ask(int64_t bytes) override {
    Take(bytes);
    return absl::OkStatus();
  }
  void Take(int64_t bytes) override {
    allocated += std::max<int64_t>(bytes - std::exchange(held, bytes), 0);
  }
  void Close(int64_t bytes) override { Take(bytes); }

  int64_t held = 0;
  int64_t allocated = 0;
};

class SharedMemoryTest : public testing::Test {
 protected:
  static constexpr int64_t kRows = 1024;
  static constexpr int64_t kDim = 1024;
  static constexpr int64_t kBytes = kRows * kDim * 4;  // of each test's large tensor

  SharedMemoryTest() {
    AddNativeMethods(*engine_, list_);
    const auto memory = std::make_shared<std::vector<std::byte>>(2 * kBytes);
    context_.region = {{memory, memory->data()}, 2 * kBytes};
  }

  // Sends a request through the region, and takes the steps that a session takes. Returns the
  // reply's first tensor as a client would see it.
  Tensor CallMethod(std::string_view name, Message request) {
    SharedTensors in;
    MoveToRegion(context_.region, request, in);
    CountingAccount account;
    SharedTensors out;
    Message reply;
    {
      const MemoryMeter meter(account);
      Must(TakeFromRegion(context_.region, in, request));
      reply =
          Must(std::ranges::find(list_.methods, name, &Method::name)->handle(context_, request));
      MoveToRegion(context_.region, reply, out);
    }
    copies_ = (account.allocated + kBytes / 2) / kBytes;
    request_was_shared_ = !in.empty();
    reply_was_shared_ = !out.empty();
    Must(TakeFromRegion(context_.region, out, reply));
    v1::TensorsReply fields;
    return Must(Decode(reply, fields)).at(0).tensor;
  }

  static Tensor Ones() { return Tensor::Of(std::vector<float>(kRows * kDim, 1), {kRows, kDim}); }

  const grpc::ServerBuilder links_grpc_;  // without its static initializers, buffers crash
  const std::unique_ptr<Engine> engine_ = Must(Engine::Open({.device = {"cpu"}}));
  MethodList list_;
  CallContext context_;
  int64_t copies_ = -1;  // what the last call allocated, in multiples of kBytes
  bool request_was_shared_ = false;
  bool reply_was_shared_ = false;
};

TEST_F(SharedMemoryTest, ARequestIsCopiedOnce) {
  v1::CallOpRequest request;
  request.set_op("reduce_sum");
  const Tensor sum = CallMethod("op", Message(request, {{"x", Ones()}}));
  EXPECT_EQ(Values(sum), Doubles{kRows * kDim});
  EXPECT_TRUE(request_was_shared_);
  EXPECT_EQ(copies_, 1);
}

TEST_F(SharedMemoryTest, AReplyGoesStraightFromItsResultToTheRegion) {
  v1::CallOpRequest request;
  request.set_op("neg");
  const Tensor result = CallMethod("op", Message(request, {{"x", Ones()}}));
  EXPECT_EQ(std::ranges::count(result.span<float>(), -1), kRows * kDim);
  EXPECT_TRUE(reply_was_shared_);
  EXPECT_EQ(copies_, 2);  // the request's copy, and the op's result
}

TEST_F(SharedMemoryTest, ALookupIsComputedInTheRegion) {
  Must(engine_->CreateTable({"t", {.dim = kDim, .rows = 1}}));
  Must(engine_->Write({"t", Longs({0}), Floats(Doubles(kDim, 3), {1, kDim})}));
  v1::LookupRequest request;
  request.add_features()->set_table("t");
  const Tensor rows = CallMethod("lookup", Message(request, {{"keys", Longs(Int64s(kRows, 0))}}));
  EXPECT_EQ(std::ranges::count(rows.span<float>(), 3), kRows * kDim);
  EXPECT_TRUE(reply_was_shared_);
  EXPECT_EQ(copies_, 0);
}

TEST_F(SharedMemoryTest, WithoutARegionAReplyNeedsNoSecondEncoding) {
  v1::CallOpRequest fields;
  fields.set_op("neg");
  Message request(fields, {{"x", Floats({1, 2}, {2})}});
  const auto method = std::ranges::find(list_.methods, std::string_view("op"), &Method::name);
  const Message reply = Must(method->handle(CallContext(), request));
  EXPECT_TRUE(reply.tensors.empty());
  v1::TensorsReply decoded;
  EXPECT_EQ(Values(Must(Decode(reply, decoded)).at(0).tensor), (Doubles{-1, -2}));
  EXPECT_EQ(decoded.device(), "cpu");
}

}  // namespace
}  // namespace sparseops
