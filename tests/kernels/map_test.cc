// Broadcasting, dtypes, errors and the corner cases of element-wise ops.
#include <cmath>
#include <complex>
#include <cstring>
#include <limits>

#include "tests/support/backends.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr int32_t kMin32 = std::numeric_limits<int32_t>::min();
constexpr int32_t kMax32 = std::numeric_limits<int32_t>::max();
constexpr int64_t kMin64 = std::numeric_limits<int64_t>::min();
constexpr int64_t kMax64 = std::numeric_limits<int64_t>::max();

Tensor Of(DType dtype, const Doubles& values) {
  return MakeTensor(dtype, values, {std::ssize(values)});
}
Tensor Ints(const Doubles& values) { return Of(DType::kInt32, values); }
Tensor Bools(std::vector<BoolByte> bytes) { return Tensor::Of(std::move(bytes)); }
Tensor Zeros(const Shape& shape) {
  return Floats(Doubles(Must(ByteSize(DType::kUInt8, shape))), shape);
}
Int64s Exact(const Tensor& tensor) {
  const auto values = tensor.span<const int64_t>();
  return {values.begin(), values.end()};
}

// The values of `x` repeated to fill `shape`, one element at a time.
Doubles Expanded(const Tensor& x, const Shape& shape) {
  const Doubles values = Values(x);
  Doubles expanded(Must(ByteSize(DType::kUInt8, shape)));
  const std::vector<int64_t> dims(shape.rbegin(), shape.rend());
  const std::vector<int64_t> own(x.shape().rbegin(), x.shape().rend());
  for (size_t i = 0; i < expanded.size(); ++i) {
    int64_t rest = i, offset = 0, stride = 1;
    for (size_t axis = 0; axis < own.size(); ++axis) {
      offset += rest % dims[axis] % own[axis] * stride;
      rest /= dims[axis];
      stride *= own[axis];
    }
    expanded[i] = values[offset];
  }
  return expanded;
}

class MapTest : public BackendTest {
 protected:
  absl::StatusOr<Tensors> Try(std::string_view op, const Tensor& a, const Tensor& b,
                              Attributes attributes = {}) {
    return Call(op, {{"a", a}, {"b", b}}, std::move(attributes));
  }
  Tensor Binary(std::string_view op, const Tensor& a, const Tensor& b, Attributes attributes = {}) {
    return Must(Try(op, a, b, std::move(attributes)))[0];
  }
  Tensor Unary(std::string_view op, const Tensor& x) { return Run(op, {{"x", x}}); }
  Tensor Cast(const Tensor& x, DType to) { return Run("cast", {{"x", x}}, {{"to", ToString(to)}}); }
  absl::StatusOr<Tensors> Reshape(const Shape& from, Int64s to, bool allowzero = false) {
    return Call("reshape", {{"x", Zeros(from)}, {"shape", Longs(std::move(to))}},
                {{"allowzero", allowzero}});
  }
};

TEST_P(MapTest, ThreeOperandsBroadcastInEveryDType) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 160; ++trial) {
    const DType dtype = kDTypes[trial % std::size(kDTypes)];
    Shape full(random() % (kMaxRank + 1));
    for (int64_t& dim : full) dim = 1 + random() % (full.size() > 4 ? 3 : 9);
    const auto operand = [&](DType type) {
      Shape shape(full.begin() + random() % (full.size() / 2 + 1), full.end());
      for (int64_t& dim : shape) dim = random() % 3 == 0 ? 1 : dim;
      Doubles values(Must(ByteSize(DType::kUInt8, shape)));
      for (double& value : values) value = random() % (type == DType::kBool ? 2 : 200);
      return MakeTensor(type, values, shape);
    };
    const Tensor condition = operand(DType::kBool), a = operand(dtype), b = operand(dtype);
    const Tensor y = Run("where", {{"condition", condition}, {"a", a}, {"b", b}});
    ASSERT_EQ(y.dtype(), dtype);
    const Doubles picks = Expanded(condition, y.shape()), others = Expanded(b, y.shape());
    Doubles expected = Expanded(a, y.shape());
    for (size_t i = 0; i < expected.size(); ++i) expected[i] = picks[i] ? expected[i] : others[i];
    ASSERT_TRUE(Near(y, expected, 0)) << Cat(condition.shape(), a.shape(), b.shape(), dtype);
  }
}

TEST_P(MapTest, LargeBroadcastsCrossTilesAndThreads) {
  const std::vector<std::array<Shape, 3>> cases = {
      {{{100'003}, {}, {100'003}}},           {{{1001, 100}, {100}, {1001, 100}}},
      {{{1001, 1}, {1001, 97}, {1001, 97}}},  {{{41, 1}, {2500}, {41, 2500}}},
      {{{5, 1, 1024}, {7, 1}, {5, 7, 1024}}}, {{{90, 3, 5, 7}, {3, 1, 7}, {90, 3, 5, 7}}},
  };
  std::mt19937 random(2);
  for (const auto& [a_shape, b_shape, shape] : cases) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
      const Tensor a = RandomTensor(random, dtype, a_shape);
      const Tensor b = RandomTensor(random, dtype, b_shape);
      Doubles expected = Expanded(a, shape);
      const Doubles subtracted = Expanded(b, shape);
      for (size_t i = 0; i < expected.size(); ++i) expected[i] -= 2.5 * subtracted[i];
      const Tensor y = Binary("sub", a, b, {{"alpha", 2.5}});
      ASSERT_EQ(y.shape(), shape);
      EXPECT_TRUE(Near(y, expected, Tolerance(dtype))) << Cat(a_shape, b_shape, dtype);
    }
  }
}

TEST_P(MapTest, ZeroSizeDimsBroadcast) {
  EXPECT_EQ(Binary("add", Zeros({0, 3}), Zeros({1, 3})).shape(), Shape({0, 3}));
  EXPECT_EQ(Binary("mul", Zeros({2, 0}), Zeros({2, 1})).shape(), Shape({2, 0}));
  EXPECT_EQ(Binary("div", Ints({}), Ints({0})).shape(), Shape{0});
  EXPECT_EQ(Cast(Zeros({4, 0}), DType::kInt32).shape(), Shape({4, 0}));
}

TEST_P(MapTest, ShapesThatDoNotBroadcastAreBothNamed) {
  EXPECT_TRUE(Refused(Try("mul", Zeros({2, 3}), Zeros({4})), {"mul", "[2, 3]", "[4]"}));
  EXPECT_TRUE(Refused(Try("add", Zeros({0}), Zeros({2})), {"add", "[0]", "[2]"}));
  EXPECT_TRUE(
      Refused(Call("where", {{"condition", Bools({{1}})}, {"a", Zeros({2})}, {"b", Zeros({3})}}),
              {"a has shape [2]", "b has shape [3]"}));
  EXPECT_TRUE(Refused(Try("prelu", Zeros({3}), Zeros({2, 3})), {"prelu", "[3]", "[2, 3]"}));
  EXPECT_TRUE(Refused(Call("relu_grad", {{"dy", Zeros({3})}, {"x", Zeros({1})}}), {"[3]", "[1]"}));
  EXPECT_TRUE(Refused(Try("complex_mul", Zeros({4, 2}), Zeros({4, 1})), {"b has shape [4, 1]"}));
  EXPECT_TRUE(Refused(Try("complex_mul", Zeros({}), Zeros({2})), {"a has shape []"}));
}

TEST_P(MapTest, HugeResultsAreRefusedBeforeTheyAreComputed) {
  EXPECT_TRUE(Refused(Try("add", Zeros({20'000, 1}), Zeros({20'000})), {"1600000000 bytes"},
                      absl::StatusCode::kResourceExhausted));
  const int64_t huge = int64_t{1} << 40;
  EXPECT_TRUE(Refused(Try("add", Zeros({0, huge, 1}), Zeros({0, 1, huge})), {"too many elements"}));
}

TEST_P(MapTest, SubRefusesBoolWithAdvice) {
  const Tensor flag = Bools({{1}});
  EXPECT_TRUE(Refused(Try("sub", flag, flag), {"sub", "bool", "logical_xor", device().name()}));
  EXPECT_TRUE(Refused(Try("sub", Floats({1}), flag), {"sub", "bool", "logical_not"}));
  EXPECT_TRUE(Refused(Try("sub", flag, Floats({1})), {"sub", "bool", "logical_not"}));
}

TEST_P(MapTest, DTypeErrorsNameTheOpCalledAndTheDevice) {
  const absl::Status mixed = Try("sub", Floats({1}), Ints({1})).status();
  EXPECT_TRUE(Refused(mixed, {"sub", "float32", "int32", device().name()}));
  EXPECT_THAT(std::string(mixed.message()), testing::Not(testing::HasSubstr("add")));
  EXPECT_TRUE(Refused(Call("exp", {{"x", Ints({1})}}), {"exp", "int32", device().name()}));
  EXPECT_TRUE(Refused(Try("logical_and", Ints({1}), Ints({1})), {"logical_and", "int32"}));
}

TEST_P(MapTest, AlphaIsExactForIntegers) {
  const int64_t alpha = (int64_t{1} << 60) + 1;
  EXPECT_THAT(Exact(Binary("add", Longs({1}), Longs({1, -1}), {{"alpha", alpha}})),
              ElementsAre(alpha + 1, 1 - alpha));
  EXPECT_TRUE(Refused(Try("add", Ints({1}), Ints({1}), {{"alpha", 2.0}}), {"alpha = 2", "int32"}));
}

TEST_P(MapTest, AlphaIsNotRoundedToSixteenBits) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    EXPECT_THAT(Values(Binary("sub", Of(dtype, {1}), Of(dtype, {1}), {{"alpha", 1 + 0x1p-12}})),
                ElementsAre(-0x1p-12));
  }
}

TEST_P(MapTest, IntegersWrap) {
  EXPECT_THAT(Values(Binary("add", Ints({kMax32}), Ints({1}))), ElementsAre(kMin32));
  EXPECT_THAT(Exact(Binary("sub", Longs({kMin64}), Longs({1}))), ElementsAre(kMax64));
  EXPECT_THAT(Values(Binary("mul", Of(DType::kUInt8, {200}), Of(DType::kUInt8, {2}))),
              ElementsAre(144));
  EXPECT_THAT(Values(Unary("abs", Ints({kMin32, -3, 0, 3}))), ElementsAre(kMin32, 3, 0, 3));
  EXPECT_THAT(Exact(Unary("neg", Longs({kMin64, 3}))), ElementsAre(kMin64, -3));
}

TEST_P(MapTest, IntegerDivisionTruncatesAndNeverTraps) {
  const Tensor a = Ints({7, -7, 7, -4, kMin32}), b = Ints({2, 2, -2, 3, -1});
  EXPECT_THAT(Values(Binary("div", a, b)), ElementsAre(3, -3, -3, -1, kMin32));
  EXPECT_THAT(Values(Binary("mod", a, b)), ElementsAre(1, 1, -1, 2, 0));
  EXPECT_THAT(Values(Run("mod", {{"a", a}, {"b", b}}, {{"fmod", true}})),
              ElementsAre(1, -1, 1, -1, 0));
  EXPECT_TRUE(Refused(Call("mod", {{"a", Floats({1})}, {"b", Floats({2})}}, {{"fmod", false}}),
                      {"fmod = false needs integers"}));
  EXPECT_THAT(Exact(Binary("div", Longs({kMin64, 5}), Longs({-1}))), ElementsAre(kMin64, -5));
  EXPECT_THAT(Exact(Binary("mod", Longs({kMin64}), Longs({-1}))), ElementsAre(0));
  const Tensor bytes = Of(DType::kUInt8, {254, 255}), top = Of(DType::kUInt8, {255});
  EXPECT_THAT(Values(Binary("div", bytes, top)), ElementsAre(0, 1));
  EXPECT_THAT(Values(Binary("mod", bytes, top)), ElementsAre(254, 0));
}

TEST_P(MapTest, AnIntegerDivisorOfZeroIsNamed) {
  for (const char* op : {"div", "mod"}) {
    for (const DType dtype : {DType::kUInt8, DType::kInt32, DType::kInt64}) {
      const Tensor a = Of(dtype, {6, 7});
      EXPECT_TRUE(Refused(Try(op, a, Of(dtype, {3, 0})), {op, "b[1] = 0"}));
      EXPECT_TRUE(Refused(Try(op, a, MakeTensor(dtype, {1, 2, 0, 4}, {2, 2})), {"b[1, 0] = 0"}));
      EXPECT_TRUE(Refused(Try(op, a, MakeTensor(dtype, {0}, {})), {"b = 0"}));
    }
  }
  EXPECT_TRUE(Near(Binary("div", Floats({1, -1, 0}), Floats({0})), {kInf, -kInf, kNaN}, 0));
}

TEST_P(MapTest, IntegerPowersAreExact) {
  EXPECT_THAT(Exact(Binary("pow", Longs({3, 3, 0, 2, -2, -1}), Longs({1, 39, 0, 64, 63, kMax64}))),
              ElementsAre(3, 4052555153018976267, 1, 0, kMin64, -1));
  EXPECT_THAT(
      Values(Binary("pow", Ints({1, -1, -1, 2, 0, -1}), Ints({-5, -5, -4, -1, -1, kMin32}))),
      ElementsAre(1, -1, 1, 0, 0, 1));
}

TEST_P(MapTest, AnExponentMayHaveAnotherDType) {
  const Tensor y = Binary("pow", Of(DType::kFloat16, {-1, 2}), Longs({(1 << 24) + 1, 3}));
  EXPECT_EQ(y.dtype(), DType::kFloat16);
  EXPECT_THAT(Values(y), ElementsAre(-1, 8));
  EXPECT_THAT(Values(Binary("pow", Ints({10, 10, -1}), Floats({0.5, 30, 0.5}))),
              ElementsAre(3, kMax32, 0));
  EXPECT_THAT(Values(Binary("pow", Ints({2}), Longs({3, (int64_t{1} << 32) + 1}))),
              ElementsAre(8, 0));
}

TEST_P(MapTest, AnyByteButZeroIsTrue) {
  const Tensor x = Bools({{0}, {1}, {2}, {255}}), yes = Bools({{4}}), no = Bools({{0}});
  const Doubles same = {0, 1, 1, 1}, opposite = {1, 0, 0, 0};
  EXPECT_EQ(Values(Unary("logical_not", x)), opposite);
  for (const char* op : {"logical_and", "mul", "min", "equal", "greater_or_equal"}) {
    EXPECT_EQ(Values(Binary(op, x, yes)), same) << op;
  }
  for (const char* op : {"logical_or", "logical_xor", "add", "max", "greater"}) {
    EXPECT_EQ(Values(Binary(op, x, no)), same) << op;
  }
  EXPECT_EQ(Values(Binary("logical_xor", x, yes)), opposite);
  EXPECT_THAT(Values(Binary("add", x, yes)), Each(1));
  for (const DType dtype : kDTypes) {
    EXPECT_EQ(Values(Cast(x, dtype)), same) << ToString(dtype);
    EXPECT_EQ(
        Values(Run("where", {{"condition", x}, {"a", Of(dtype, {1})}, {"b", Of(dtype, {0})}})),
        same);
  }
}

TEST_P(MapTest, NaNWinsMinAndMaxAndFailsComparisons) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64}) {
    const Tensor a = Of(dtype, {kNaN, 1, kNaN, 1, 2, -0.0}),
                 b = Of(dtype, {1, kNaN, kNaN, 2, 1, 0});
    EXPECT_TRUE(Near(Binary("min", a, b), {kNaN, kNaN, kNaN, 1, 1, 0}, 0));
    EXPECT_TRUE(Near(Binary("max", a, b), {kNaN, kNaN, kNaN, 2, 2, 0}, 0));
    EXPECT_EQ(Binary("equal", a, b).dtype(), DType::kBool);
    EXPECT_THAT(Values(Binary("equal", a, b)), ElementsAre(0, 0, 0, 0, 0, 1));
    EXPECT_THAT(Values(Binary("less", a, b)), ElementsAre(0, 0, 0, 1, 0, 0));
    EXPECT_THAT(Values(Binary("less_or_equal", a, b)), ElementsAre(0, 0, 0, 1, 0, 1));
    EXPECT_THAT(Values(Binary("greater", a, b)), ElementsAre(0, 0, 0, 0, 1, 0));
    EXPECT_THAT(Values(Binary("greater_or_equal", a, b)), ElementsAre(0, 0, 0, 0, 1, 1));
  }
}

TEST_P(MapTest, ComplexProductsBroadcast) {
  std::mt19937 random(3);
  for (const DType dtype : {DType::kFloat16, DType::kFloat32, DType::kFloat64}) {
    for (const int64_t n : {1, 3, 601}) {
      const Tensor a = RandomTensor(random, dtype, {4, 1, 2});
      const Tensor b = RandomTensor(random, dtype, {n, 2});
      const Doubles x = Expanded(a, {4, n, 2}), y = Expanded(b, {4, n, 2});
      for (const double sign : {1, -1}) {
        Doubles expected;
        for (size_t i = 0; i < x.size(); i += 2) {
          const auto z = std::complex(x[i], x[i + 1]) * std::complex(y[i], sign * y[i + 1]);
          expected.insert(expected.end(), {z.real(), z.imag()});
        }
        EXPECT_TRUE(Near(Binary(sign > 0 ? "complex_mul" : "complex_mul_conj", a, b), expected,
                         Tolerance(dtype)));
      }
    }
  }
}

TEST_P(MapTest, GradientsOfPiecewiseActivations) {
  const Tensor dy = Floats({kInf, 2, 2, 2}), at = Floats({-1, 0, 3, kNaN});
  EXPECT_THAT(Values(Run("relu_grad", {{"dy", dy}, {"x", at}})), ElementsAre(0, 0, 2, 0));
  EXPECT_THAT(Values(Run("leaky_relu_grad", {{"dy", dy}, {"y", at}}, {{"alpha", 0.25}})),
              ElementsAre(kInf, 0.5, 2, 0.5));
  EXPECT_TRUE(
      Refused(Call("leaky_relu_grad", {{"dy", dy}, {"y", at}}, {{"alpha", -1.0}}), {"alpha = -1"}));
  EXPECT_THAT(Values(Binary("prelu", Ints({-2, 0, 2}), Ints({3}))), ElementsAre(-6, 0, 2));
}

TEST_P(MapTest, CastsBetweenEveryPairOfDTypes) {
  Doubles values(1100);
  for (size_t i = 0; i < values.size(); ++i) values[i] = i % 251;
  for (const DType from : kDTypes) {
    const Tensor x = Of(from, values);
    for (const DType to : kDTypes) {
      const Tensor y = Cast(x, to);
      EXPECT_EQ(y.dtype(), to);
      EXPECT_EQ(Values(y), Values(Of(to, Values(x)))) << Cat(from, " to ", to);
    }
  }
}

TEST_P(MapTest, FloatsSaturateToIntegers) {
  for (const DType dtype : {DType::kBFloat16, DType::kFloat32, DType::kFloat64}) {
    const Tensor x = Of(dtype, {kNaN, kInf, -kInf, 0x1p31, 0x1p63, -0x1p64, 2.75, -2.75, -0.0});
    EXPECT_THAT(Values(Cast(x, DType::kUInt8)), ElementsAre(0, 255, 0, 255, 255, 0, 2, 0, 0));
    EXPECT_THAT(Values(Cast(x, DType::kInt32)),
                ElementsAre(0, kMax32, kMin32, kMax32, kMax32, kMin32, 2, -2, 0));
    EXPECT_THAT(Exact(Cast(x, DType::kInt64)),
                ElementsAre(0, kMax64, kMin64, int64_t{1} << 31, kMax64, kMin64, 2, -2, 0));
    EXPECT_THAT(Values(Cast(x, DType::kBool)), ElementsAre(1, 1, 1, 1, 1, 1, 1, 1, 0));
  }
  EXPECT_THAT(Values(Cast(Longs({-1, 257, kMin64}), DType::kUInt8)), ElementsAre(255, 1, 0));
}

TEST_P(MapTest, SixteenBitFloatsRoundToNearestEven) {
  EXPECT_TRUE(
      Near(Cast(Floats({2049, 2051, 65519, 65520, 0x1p-25, 0x1.8p-24, kNaN}), DType::kFloat16),
           {2048, 2052, 65504, kInf, 0, 0x1p-23, kNaN}, 0));
  const Tensor low_nan = Tensor::Of(std::vector{CopyBits<float>(0x7f800001)});
  EXPECT_TRUE(Near(Cast(low_nan, DType::kBFloat16), {kNaN}, 0));
  EXPECT_TRUE(
      Near(Cast(Floats({257, 259, -257.5, 3.4e38}), DType::kBFloat16), {256, 260, -258, kInf}, 0));
}

TEST_P(MapTest, SixteenBitPatternsSurviveACopyAndWidenExactly) {
  std::vector<uint16_t> bits(1 << 16);
  for (size_t i = 0; i < bits.size(); ++i) bits[i] = i;
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const Tensor x = Tensor::View(dtype, {std::ssize(bits)}, bits.data());
    EXPECT_EQ(memcmp(Cast(x, dtype).data(), x.data(), x.bytes()), 0);
    EXPECT_TRUE(Near(Cast(x, DType::kFloat32), Values(x), 0));
  }
}

TEST_P(MapTest, ReshapeInfersAndCopiesDims) {
  const Tensor y = Run("reshape", {{"x", Floats({1, 2, 3, 4})}, {"shape", Ints({-1, 2})}});
  EXPECT_EQ(y.shape(), Shape({2, 2}));
  EXPECT_THAT(Values(y), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(Must(Reshape({2, 3, 4}, {0, -1}))[0].shape(), Shape({2, 12}));
  EXPECT_EQ(Must(Reshape({1, 1}, {}))[0].shape(), Shape{});
  EXPECT_EQ(Must(Reshape({0, 3}, {-1, 5}))[0].shape(), Shape({0, 5}));
  EXPECT_EQ(Must(Reshape({0, 3}, {3, 0}, true))[0].shape(), Shape({3, 0}));
}

TEST_P(MapTest, ReshapeNamesWhatDoesNotFit) {
  EXPECT_TRUE(Refused(Reshape({2, 3}, {4, -1}), {"reshape", "[2, 3]", "[4, -1]"}));
  EXPECT_TRUE(Refused(Reshape({2, 3}, {5}), {"[2, 3]", "[5]"}));
  EXPECT_TRUE(Refused(Reshape({2, 3}, {-1, -1}), {"shape[1] = -1"}));
  EXPECT_TRUE(Refused(Reshape({2, 3}, {-6}), {"shape[0] = -6"}));
  EXPECT_TRUE(Refused(Reshape({6}, {6, 0}), {"shape[1] = 0", "[6]"}));
  EXPECT_TRUE(Refused(Reshape({0, 3}, {0, -1}), {"[0, 3]", "[0, -1]"}));
  EXPECT_TRUE(Refused(Reshape({0}, {kMax64, 2, -1}), {"too many elements"}));
  EXPECT_TRUE(Refused(Reshape({1}, Int64s(9, 1)), {"9 dims"}));
}

INSTANTIATE_ON_BACKENDS(MapTest);

}  // namespace
}  // namespace sparseops
