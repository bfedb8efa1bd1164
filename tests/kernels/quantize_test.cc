#include <algorithm>
#include <cmath>

#include "tests/support/backends.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

using testing::ElementsAre;

class QuantizeTest : public BackendTest {
 protected:
  absl::StatusOr<Tensors> Pack(const Tensor& x, int bits) {
    return Call("quantize_rowwise", {{"x", x}}, {{"bits", bits}});
  }
  Tensor RoundTrip(const Tensor& x, int bits) {
    return Run("dequantize_rowwise", {{"x", Must(Pack(x, bits))[0]}}, {{"bits", bits}});
  }

  std::mt19937 random_{5};
};

TEST_P(QuantizeTest, BytesAreInPyTorchsLayout) {
  EXPECT_THAT(Values(Must(Pack(Floats({10, 20}), 8))[0]),
              ElementsAre(0, 255, 161, 160, 32, 61, 0, 0, 32, 65));
  EXPECT_THAT(Values(Must(Pack(Floats({1, 0, 3, 7}), 4))[0]), ElementsAre(2, 246, 119, 55, 0, 0));
}

TEST_P(QuantizeTest, HalvesRoundToEvenInEveryColumn) {
  Doubles x = {0, 15};
  Doubles expected = x;
  for (int i = 0; i < 36; ++i) {
    x.push_back(i % 15 + 0.5);
    expected.push_back(std::nearbyint(x.back()));
  }
  EXPECT_EQ(Values(RoundTrip(Floats(x), 4)), expected);
}

TEST_P(QuantizeTest, RoundTripIsWithinHalfAStep) {
  for (const auto& [rows, dim] :
       {std::pair(11, 2), {11, 6}, {3, 8}, {3, 16}, {9, 34}, {2, 5000}, {2100, 130}}) {
    const Tensor x =
        RandomTensor(random_, rows == 9 ? DType::kFloat16 : DType::kFloat32, {rows, dim});
    const Doubles values = Values(x);
    for (const int bits : {8, 4}) {
      const Tensor y = RoundTrip(x, bits);
      ASSERT_EQ(y.shape(), x.shape());
      const Doubles back = Values(y);
      for (int64_t start = 0; start < x.size(); start += dim) {
        const auto [low, high] = std::minmax_element(&values[start], &values[start] + dim);
        const double bound = (*high - *low) / ((1 << bits) - 1) / 2 + (bits == 8 ? 1e-6 : 2e-3);
        for (int64_t i = start; i < start + dim; ++i) ASSERT_NEAR(back[i], values[i], bound) << dim;
      }
    }
  }
}

TEST_P(QuantizeTest, ConstantOddAndEmptyRows) {
  for (const int bits : {8, 4}) {
    EXPECT_EQ(Values(RoundTrip(Floats(Doubles(20, -3)), bits)), Doubles(20, -3));
    EXPECT_EQ(RoundTrip(Floats({}, {2, 3, 0}), bits).shape(), (Shape{2, 3, 0}));
    EXPECT_EQ(RoundTrip(Floats({}, {0, 4}), bits).shape(), (Shape{0, 4}));
  }
  EXPECT_THAT(Values(RoundTrip(Floats({0, 5, 255, 510, 0, 10}, {2, 3}), 8)),
              ElementsAre(0, 5, 255, 510, 0, 10));
}

TEST_P(QuantizeTest, RowsThatCannotBeEncodedAreNamed) {
  for (const double bad : {NAN, INFINITY, -INFINITY}) {
    for (int column = 0; column < 18; ++column) {
      Doubles x(36, 1);
      x[18 + column] = bad;
      for (const int bits : {8, 4}) {
        EXPECT_TRUE(Refused(Pack(Floats(x, {2, 18}), bits), {"row 1", Cat("column ", column)}));
      }
    }
  }
  EXPECT_TRUE(Refused(Pack(Floats({-1e6, 1e6}), 4), {"row 0", "float16"}));
  EXPECT_TRUE(Refused(Pack(Floats({0, 1e6}), 4), {"row 0", "float16"}));
  EXPECT_TRUE(Refused(Pack(Floats({-3e38, 3e38}), 8), {"row 0", "float32"}));
}

TEST_P(QuantizeTest, BadShapesAreNamed) {
  EXPECT_TRUE(Refused(Pack(Floats({0, 5, 15, 30, 0, 10}, {2, 3}), 4), {"even last dim, not 3"}));
  EXPECT_TRUE(Refused(Pack(Floats({1}, {}), 8), {"x has shape []"}));
  EXPECT_TRUE(Refused(Pack(Floats({1, 2}), 2), {"bits = 2"}));
  EXPECT_TRUE(Refused(Pack(Floats({}, {int64_t{1} << 40, 0}), 8), {"the limit is"},
                      absl::StatusCode::kResourceExhausted));
  EXPECT_TRUE(Refused(Call("dequantize_rowwise", {{"x", MakeTensor(DType::kUInt8, {1, 2}, {2})}}),
                      {"[2]", "8 bytes"}));
}

INSTANTIATE_ON_BACKENDS(QuantizeTest);

}  // namespace
}  // namespace sparseops
