#include "common/wire/envelope.h"

#include <algorithm>
#include <random>

#include "common/wire/codec.h"
#include "tests/common/wire/buffers.h"

namespace sparseops {
namespace {

using namespace std::string_literals;

Region NewRegion(int64_t size) {
  const auto bytes = std::make_shared<std::vector<std::byte>>(size);
  return {{bytes, bytes->data()}, size};
}

// 3 bytes, none, and 20,000, which end at byte 20,064 of a region.
grpc::ByteBuffer ThreeTensors() {
  v1::CallOpRequest request;
  request.set_op("where");
  return Encode(request, {{{"a", Tensor::Of<uint8_t>({1, 2, 3})},
                           {"b", Tensor::Of<float>({})},
                           {"c", Tensor::Of(std::vector<int32_t>(5000, 7), {50, 100})}}});
}

TEST(Envelope, WrapsAsProtobufWould) {
  v1::SessionRequest envelope;
  envelope.set_method("Read");
  const std::string wrapped = Flattened(Wrap(envelope, Sliced(std::string(300, 'x'), 7)));
  envelope.set_message(std::string(300, 'x'));
  EXPECT_EQ(wrapped, envelope.SerializeAsString());
}

TEST(Envelope, WhatItAcceptsOfDamagedInputProtobufReadsTheSame) {
  const google::protobuf::LogSilencer silencer;
  // The message comes twice, between the other fields.
  const std::string whole = "\x7a\x03old\x0a\x04Read\x7a\x0csome message\x18\x01\x22\x03\x0a\x01k"s;
  std::mt19937 random(1);
  int accepted = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::string bytes = whole;
    bytes[random() % bytes.size()] = static_cast<char>(random() % 128);
    if (trial % 4 == 0) bytes.resize(random() % bytes.size());
    v1::SessionRequest envelope;
    const auto message = Unwrap(Sliced(bytes, 1 + trial % 9), envelope);
    if (!message.ok()) continue;
    ++accepted;
    v1::SessionRequest expected;
    ASSERT_TRUE(expected.ParseFromString(bytes));
    envelope.set_message(Flattened(*message));
    ASSERT_EQ(envelope.SerializeAsString(), expected.SerializeAsString());
  }
  EXPECT_GT(accepted, 500);
  EXPECT_LT(accepted, 4500);
}

TEST(Envelope, AMessagesTensorsAreCopiedOnlyByDecode) {
  const Region region = NewRegion(1 << 15);
  v1::CallOpRequest request;
  const std::vector<NamedTensor> sent = Decode(ThreeTensors(), request).value();
  Message message(request, sent);
  EXPECT_EQ(message.size(), ThreeTensors().Length());
  SharedTensors shared;
  MoveToRegion(region, message, shared);
  EXPECT_EQ(Flattened(message.encoded), "\x0a\x05where");
  EXPECT_TRUE(message.tensors.empty());
  EXPECT_EQ(region.data.get()[64], std::byte{7});

  ASSERT_TRUE(TakeFromRegion(region, shared, message).ok());
  ASSERT_EQ(message.tensors.size(), 3);
  EXPECT_EQ(message.tensors[0].tensor.data(), region.data.get());
  EXPECT_EQ(message.tensors[2].tensor.data(), region.data.get() + 64);

  int copies = 0;
  const auto received = Decode(message, request, [&](DType dtype, Shape shape) {
    ++copies;
    return Tensor::Allocate(dtype, std::move(shape));
  });
  EXPECT_EQ(copies, 3);
  std::fill_n(region.data.get(), region.size, std::byte{0xff});  // as the sender may at any time
  EXPECT_EQ(Flattened(Encode(request, received.value())), Flattened(ThreeTensors()));
}

TEST(Envelope, AMessageThatDoesNotFitIsEncodedAndLeavesTheRegionAlone) {
  for (const int64_t size : {0, 20'000, 20'063}) {
    const Region region = NewRegion(size);
    v1::CallOpRequest request;
    const std::vector<NamedTensor> tensors = Decode(ThreeTensors(), request).value();
    Message message(request, tensors);
    SharedTensors shared;
    MoveToRegion(region, message, shared);
    EXPECT_TRUE(shared.empty());
    EXPECT_EQ(Flattened(message.encoded), Flattened(ThreeTensors()));
    EXPECT_EQ(std::count(region.data.get(), region.data.get() + size, std::byte{0}), size);
  }
}

}  // namespace
}  // namespace sparseops
