#include <cmath>

#include "tests/support/backends.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

using testing::ElementsAre;

class IndicesTest : public BackendTest {
 protected:
  absl::StatusOr<Tensors> Cumsum(const Tensor& x, const char* kind) {
    return Call("cumsum", {{"x", x}}, {{"kind", kind}});
  }
};

TEST_P(IndicesTest, CumsumKindsInEveryDType) {
  for (const DType dtype : kDTypes) {
    if (!(kFloatTypes | kIndexTypes).contains(dtype)) continue;
    const Tensor x = MakeTensor(dtype, {1, 2, 3, -4, 5, 6}, {2, 3});
    EXPECT_THAT(Values(Run("cumsum", {{"x", x}})), ElementsAre(1, 3, 6, 2, 7, 13));
    EXPECT_THAT(Values(Must(Cumsum(x, "exclusive"))[0]), ElementsAre(0, 1, 3, 6, 2, 7));
    const Tensor complete = Must(Cumsum(x, "complete"))[0];
    EXPECT_EQ(complete.dtype(), dtype);
    EXPECT_EQ(complete.shape(), (Shape{2, 4}));
    EXPECT_THAT(Values(complete), ElementsAre(0, 1, 3, 6, 0, -4, 1, 7));
  }
}

TEST_P(IndicesTest, CumsumWrapsIntegersAndKeepsFloatsAccurate) {
  EXPECT_THAT(Values(Run("cumsum", {{"x", Tensor::Of<int32_t>({INT32_MAX, 1})}})),
              ElementsAre(INT32_MAX, INT32_MIN));
  const Tensor sums = Run("cumsum", {{"x", Tensor::Of(std::vector<float>(1'000'000, 0.1f))}});
  EXPECT_FLOAT_EQ(sums.span<float>().back(), 100'000);
}

TEST_P(IndicesTest, CumsumOfNothing) {
  EXPECT_THAT(Values(Must(Cumsum(Longs({}), "complete"))[0]), ElementsAre(0));
  const Tensor many = Longs({}).Reshaped({int64_t{1} << 40, 0});
  EXPECT_EQ(Must(Cumsum(many, "exclusive"))[0].shape(), many.shape());
  EXPECT_TRUE(Refused(Cumsum(many, "complete"), {"limit"}, absl::StatusCode::kResourceExhausted));
  EXPECT_TRUE(Refused(Cumsum(Floats({1}, {}), "complete"), {"1-D or 2-D"}));
}

TEST_P(IndicesTest, UniqueKeepsTheOrderOfFirstOccurrence) {
  for (const DType dtype : kDTypes) {
    if (dtype == DType::kBool) continue;
    const Tensors unique =
        Must(Call("unique", {{"x", MakeTensor(dtype, {4, 1, 4, 0, 1, 4}, {6})}}));
    EXPECT_EQ(unique[0].dtype(), dtype);
    EXPECT_THAT(Values(unique[0]), ElementsAre(4, 1, 0));
    EXPECT_THAT(Values(unique[1]), ElementsAre(0, 1, 0, 2, 1, 0));
    EXPECT_THAT(Values(unique[2]), ElementsAre(3, 2, 1));
  }
  EXPECT_EQ(Run("unique", {{"x", Longs({})}}).shape(), Shape{0});
  EXPECT_TRUE(Refused(Call("unique", {{"x", Floats({1}, {1, 1})}}), {"1-D"}));
}

TEST_P(IndicesTest, UniqueComparesValuesNotBits) {
  const Tensors unique = Must(Call("unique", {{"x", Floats({-0.0, NAN, 0.0, NAN})}}));
  EXPECT_TRUE(std::signbit(Values(unique[0])[0]));
  EXPECT_THAT(Values(unique[1]), ElementsAre(0, 1, 0, 2));
  const uint8_t bytes[] = {2, 0, 255};
  EXPECT_THAT(Values(Run("unique", {{"x", Tensor::View(DType::kBool, {3}, bytes)}})),
              ElementsAre(1, 0));
}

INSTANTIATE_ON_BACKENDS(IndicesTest);

}  // namespace
}  // namespace sparseops
