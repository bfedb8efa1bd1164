#include "common/wire/codec.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "common/wire/convert.h"
#include "sparseops/v1/service.pb.h"
#include "tests/common/wire/buffers.h"

namespace sparseops {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using namespace std::string_literals;

std::string Bytes(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.bytes())};
}

Tensor Iota(int size) {
  std::vector<int32_t> values(size);
  std::iota(values.begin(), values.end(), 0);
  return Tensor::Of(values);
}

std::string WithTensor(int dtype, const Shape& shape, int bytes) {
  v1::CallOpRequest request;
  v1::Tensor& tensor = *request.add_tensors();
  tensor.set_name("x");
  tensor.set_dtype(static_cast<v1::DataType>(dtype));
  tensor.mutable_shape()->Add(shape.begin(), shape.end());
  tensor.set_data(std::string(bytes, '\1'));
  return request.SerializeAsString();
}

std::string Refusal(const std::string& bytes) {
  v1::CallOpRequest request;
  const absl::Status status = Decode(Sliced(bytes), request).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  return std::string(status.message());
}

// Protobuf's own parser is the oracle.
void ExpectDecodesAsProtobuf(const std::string& bytes, size_t slice_size) {
  v1::CallOpRequest expected;
  ASSERT_TRUE(expected.ParseFromString(bytes));
  v1::CallOpRequest request;
  const auto tensors = Decode(Sliced(bytes, slice_size), request);
  ASSERT_TRUE(tensors.ok()) << tensors.status();
  EXPECT_EQ(request.op(), expected.op());
  EXPECT_EQ(request.device(), expected.device());
  ASSERT_EQ(tensors->size(), expected.tensors_size());
  for (int i = 0; i < expected.tensors_size(); ++i) {
    const auto& [name, tensor] = (*tensors)[i];
    const v1::Tensor& wire = expected.tensors(i);
    EXPECT_EQ(name, wire.name());
    EXPECT_EQ(static_cast<int>(tensor.dtype()), wire.dtype());
    EXPECT_EQ(tensor.shape(), Shape(wire.shape().begin(), wire.shape().end()));
    EXPECT_EQ(Bytes(tensor), wire.data());
    EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.data()) % 64, 0);
  }
}

TEST(Codec, EncodesOrdinaryProtobuf) {
  v1::CallOpRequest request;
  request.set_op("add");
  const std::vector<NamedTensor> tensors = {{"large", Iota(5000).Reshaped({50, 100})},
                                            {"scalar", Iota(1).Reshaped({})},
                                            {"", Iota(0)},
                                            {"last", Iota(9000)}};
  const std::string bytes = Flattened(Encode(request, tensors));
  ASSERT_TRUE(request.ParseFromString(bytes));
  EXPECT_EQ(request.op(), "add");
  ASSERT_EQ(request.tensors_size(), 4);
  EXPECT_THAT(request.tensors(0).shape(), ElementsAre(50, 100));
  for (int i = 0; i < 4; ++i) {
    EXPECT_EQ(request.tensors(i).name(), tensors[i].name);
    EXPECT_EQ(request.tensors(i).data(), Bytes(tensors[i].tensor));
  }
  for (size_t slice_size : {1, 7, 4096, 1 << 20}) ExpectDecodesAsProtobuf(bytes, slice_size);
}

TEST(Codec, AnEmptyMessageIsAMessage) {
  v1::ListOpsRequest request;
  EXPECT_TRUE(Decode(Encode(request), request).ok());
  EXPECT_FALSE(Decode(grpc::ByteBuffer(), request).ok());
}

TEST(Codec, KeepsALargeTensorAliveInsteadOfCopyingIt) {
  auto owner = std::make_shared<std::vector<float>>(10000);
  grpc::ByteBuffer buffer = Encode(
      v1::TensorsReply(), {{{"x", Tensor(DType::kFloat32, {10000}, {owner, owner->data()})}}});
  EXPECT_EQ(owner.use_count(), 2);
  buffer.Clear();
  EXPECT_EQ(owner.use_count(), 1);
}

TEST(Codec, DoesNotReadAViewAfterEncoding) {
  std::string data(100000, 'a');
  const grpc::ByteBuffer buffer =
      Encode(v1::TensorsReply(), {{{"x", Tensor::View(DType::kUInt8, {100000}, data.data())}}});
  std::ranges::fill(data, 'b');
  EXPECT_TRUE(Flattened(buffer).ends_with(std::string(100000, 'a')));
}

TEST(Codec, DecodesIntoTheMemoryThatItIsGiven) {
  v1::TensorsReply reply;
  Tensor into = Tensor::Of<int32_t>({7, 7, 7});
  const auto tensors = Decode(Encode(reply, {{{"a", Iota(3)}}}), reply,
                              [&](DType /*dtype*/, const Shape& /*shape*/) { return into; });
  EXPECT_THAT(into.span<int32_t>(), ElementsAre(0, 1, 2));
  EXPECT_EQ(tensors.value()[0].tensor.data(), into.data());
}

// Data first and twice, dims packed and not, a dtype overridden, and unknown fields of each kind.
const std::string kOddTensor =
    "\x22\x01z\x22\x06ghijkl\x18\x01\x10\x07\x1a\x02\x02\x03\x28\x05\x31........\x3b\x08\x01\x3c"
    "\x45....\x4a\x01?\x10\x02\x0a\x01x"s;
const std::string kOddMessage = "\x1a\x03gpu\x7a"s + static_cast<char>(kOddTensor.size()) +
                                kOddTensor + "\x78\x01\x0a\x03sub" + WithTensor(3, {2}, 8) +
                                "\x1a\x03npu";

TEST(Codec, ReadsAnyValidEncoding) {
  for (size_t slice_size : {1, 3, 1000}) ExpectDecodesAsProtobuf(kOddMessage, slice_size);
}

TEST(Codec, WhatItAcceptsOfDamagedInputProtobufReadsTheSame) {
  const google::protobuf::LogSilencer silencer;
  std::mt19937 random(1);
  int accepted = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    std::string bytes = kOddMessage;
    bytes[random() % bytes.size()] = static_cast<char>(random() % 128);
    if (trial % 4 == 0) bytes.resize(random() % bytes.size());
    v1::CallOpRequest request;
    if (!Decode(Sliced(bytes, 5), request).ok()) continue;
    ++accepted;
    ExpectDecodesAsProtobuf(bytes, 5);
  }
  EXPECT_GT(accepted, 1000);
  EXPECT_LT(accepted, 19000);
}

TEST(Codec, NamesWhatIsWrongWithATensor) {
  EXPECT_EQ(Refusal(WithTensor(4, {3}, 12)),
            "tensor 'x': int64 of shape [3] takes 24 bytes, but 12 were received");
  EXPECT_THAT(Refusal(WithTensor(7, {}, 0)), HasSubstr("takes 4 bytes, but 0"));
  EXPECT_THAT(Refusal(WithTensor(7, {1LL << 40}, 4)), HasSubstr("takes 4398046511104 bytes"));
  EXPECT_THAT(Refusal(WithTensor(7, {2, -1}, 0)), HasSubstr("[2, -1] has a negative dim"));
  EXPECT_THAT(Refusal(WithTensor(7, {1LL << 32, 1LL << 32}, 0)), HasSubstr("too many elements"));
  EXPECT_THAT(Refusal(WithTensor(2, Shape(100, 1), 1)), HasSubstr("more than 8 dims"));
  for (int dtype : {0, 9, 263, -1}) {
    EXPECT_THAT(Refusal(WithTensor(dtype, {1}, 4)), HasSubstr(Cat("'x': dtype ", dtype, " ")));
  }
}

TEST(Codec, RefusesMalformedBytes) {
  for (const std::string& bytes : {"\x7a"s, "\x7a\x05\x10"s, "\x7a\x02\x22\x7f"s, "\0"s,
                                   "\x7a\xff\xff\xff\xff\x0f"s, std::string(100000, '\x3b')}) {
    EXPECT_THAT(Refusal(bytes), HasSubstr("not valid protobuf"));
  }
}

TEST(Codec, BoundsWhatASmallMessageCanAllocate) {
  std::string many;
  for (int i = 0; i <= kMaxTensors; ++i) many += "\x7a\x04\x10\x07\x18\x00"s;
  EXPECT_THAT(Refusal(many), HasSubstr("more than 65536 tensors"));
  v1::CallOpRequest request;
  request.set_op(std::string(kMaxFieldBytes, 'a'));
  EXPECT_THAT(Refusal(request.SerializeAsString()), HasSubstr("outside its tensors"));
}

TEST(Convert, AttributesKeepTheirTypes) {
  const Attributes attributes = {{"a", false}, {"b", int64_t{0}}, {"c", 0.0}, {"d", ""s}};
  WireAttributes wire;
  ToWire(attributes, wire);
  EXPECT_EQ(FromWire(wire).value(), attributes);
  wire["e"];
  EXPECT_EQ(FromWire(wire).status(), Invalid("attribute 'e' has no value"));
}

TEST(Convert, StatusKeepsItsCodeAndText) {
  EXPECT_EQ(ToWire(absl::NotFoundError("x")).error_code(), grpc::NOT_FOUND);
  EXPECT_EQ(FromWire(ToWire(absl::UnauthenticatedError("x"))), absl::UnauthenticatedError("x"));
  EXPECT_TRUE(FromWire(ToWire(absl::OkStatus())).ok());
}

}  // namespace
}  // namespace sparseops
