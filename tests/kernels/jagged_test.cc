#include <cmath>

#include "tests/support/backends.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

using testing::ElementsAre;

constexpr int64_t kMany = int64_t{1} << 40;

class JaggedTest : public BackendTest {
 protected:
  absl::StatusOr<Tensors> Pad(const Tensor& values, const Int64s& offsets, int64_t max_length,
                              Attribute padding = 0) {
    return Call("jagged_to_padded_dense", {{"values", values}, {"offsets", Longs(offsets)}},
                {{"max_lengths", max_length}, {"padding_value", std::move(padding)}});
  }
  absl::StatusOr<Tensors> Unpad(const Tensor& dense, const Int64s& offsets,
                                Attributes attributes = {}) {
    return Call("dense_to_jagged", {{"dense", dense}, {"x_offsets", Longs(offsets)}},
                std::move(attributes));
  }
  absl::StatusOr<Tensors> Permute(const Int64s& permute, const Int64s& lengths,
                                  Attributes attributes = {}) {
    return Call("permute_2d_sparse_data",
                {{"permute", Longs(permute)},
                 {"lengths", Longs(lengths).Reshaped({3, 2})},
                 {"values", Longs({1, 2, 3, 4, 5})},
                 {"weights", Floats({-1, -2, -3, -4, -5})}},
                std::move(attributes));
  }

  void CheckThereAndBack(DType dtype, int64_t bags, int64_t dim) {
    constexpr int64_t kMaxLength = 6;
    Int64s offsets = {0};
    for (int64_t length : RandomIndices(random_, bags, 10))
      offsets.push_back(offsets.back() + length);
    const Tensor values = RandomTensor(random_, dtype, {offsets.back(), dim}, 2, 99);
    Doubles kept = Values(values);
    Doubles padded(bags * kMaxLength * dim, 1);
    for (int64_t bag = 0; bag < bags; ++bag) {
      for (int64_t i = 0; i < (offsets[bag + 1] - offsets[bag]) * dim; ++i) {
        double& value = kept[offsets[bag] * dim + i];
        if (i < kMaxLength * dim) {
          padded[bag * kMaxLength * dim + i] = value;
        } else {
          value = 0;
        }
      }
    }
    const Tensor dense = Must(Pad(values, offsets, kMaxLength, 1))[0];
    EXPECT_EQ(dense.shape(), (Shape{bags, kMaxLength, dim}));
    EXPECT_TRUE(Near(dense, padded, 0)) << Cat(dtype, " dim ", dim);
    const Tensor back = Must(Unpad(dense, offsets))[0];
    EXPECT_EQ(back.shape(), values.shape());
    EXPECT_TRUE(Near(back, kept, 0)) << Cat(dtype, " dim ", dim);
  }

  std::mt19937 random_{6};
};

TEST_P(JaggedTest, PadsAndUnpadsEveryDType) {
  for (const DType dtype : kDTypes) {
    for (const int64_t dim : {0, 1, 3, 16}) CheckThereAndBack(dtype, 9, dim);
  }
}

TEST_P(JaggedTest, JobLargeEnoughToBeSplit) { CheckThereAndBack(DType::kFloat64, 1001, 41); }

TEST_P(JaggedTest, OffsetsMayLeaveOutBothEnds) {
  const Tensor dense = Must(Pad(Floats({1, 2, 3, 4, 5}), {1, 2, 4}, 2, -INFINITY))[0];
  EXPECT_EQ(dense.shape(), (Shape{2, 2}));
  EXPECT_THAT(Values(dense), ElementsAre(2, -INFINITY, 3, 4));
  EXPECT_THAT(Values(Must(Unpad(dense, {1, 2, 4}, {{"total_L", 5}}))[0]),
              ElementsAre(0, 2, 3, 4, 0));
  EXPECT_THAT(Values(Run("dense_to_jagged", {{"dense", dense}, {"offsets", Longs({0, 1, 2})}})),
              ElementsAre(2, 3));
}

TEST_P(JaggedTest, NoValuesGiveExactPadding) {
  const Tensor dense = Must(Pad(Longs({}), {0, 0}, 2, INT64_MAX - 1))[0];
  EXPECT_EQ(dense.span<int64_t>()[1], INT64_MAX - 1);
}

TEST_P(JaggedTest, HugeShapesAreFreeOrRefused) {
  constexpr auto kExhausted = absl::StatusCode::kResourceExhausted;
  EXPECT_EQ(Must(Pad(Floats({}, {kMany, 0}), {0, kMany}, kMany))[0].shape(), (Shape{1, kMany, 0}));
  EXPECT_EQ(Must(Unpad(Floats({}, {1, kMany, 0}), {0, kMany}))[0].shape(), (Shape{kMany, 0}));
  EXPECT_TRUE(Refused(Pad(Floats({1}), {0, 1}, kMany), {"the limit is"}, kExhausted));
  EXPECT_TRUE(Refused(Unpad(Floats({1}, {1, 1}), {0, kMany}), {"the limit is"}, kExhausted));
  EXPECT_TRUE(Refused(Pad(Floats({1}), {0, 1, 1}, INT64_MAX), {"too many elements"}));
}

TEST_P(JaggedTest, BadOffsetsAreNamed) {
  const Tensor x = Floats({1, 2}, {2, 1});
  EXPECT_TRUE(Refused(Pad(x, {0, 3}, 1), {"offsets[1] = 3", "2 values"}));
  EXPECT_TRUE(Refused(Pad(x, {}, 1), {"offsets is empty"}));
  EXPECT_TRUE(Refused(Unpad(x, {0, 1}), {"x_offsets has shape [2], but must be [3]"}));
  EXPECT_TRUE(Refused(Unpad(x, {0, 2, 1}), {"x_offsets[2]"}));
  EXPECT_TRUE(Refused(Unpad(x, {0, 1, 2}, {{"total_L", 1}}), {"x_offsets[2]", "total_L"}));
  EXPECT_TRUE(Refused(Call("dense_to_jagged", {{"dense", x}}), {"x_offsets"}));
}

TEST_P(JaggedTest, PermuteRepeatsAndDropsFeatures) {
  const Tensors permuted = Must(Permute({2, 1, 2, 0}, {1, 2, 0, 0, 2, 0}));
  EXPECT_EQ(permuted[0].shape(), (Shape{4, 2}));
  EXPECT_THAT(Values(permuted[0]), ElementsAre(2, 0, 0, 0, 2, 0, 1, 2));
  EXPECT_THAT(Values(permuted[1]), ElementsAre(4, 5, 4, 5, 1, 2, 3));
  EXPECT_THAT(Values(permuted[2]), ElementsAre(-4, -5, -4, -5, -1, -2, -3));
  EXPECT_EQ(Must(Permute({}, {1, 2, 0, 0, 2, 0}))[0].shape(), (Shape{0, 2}));
}

TEST_P(JaggedTest, PermuteWithoutSamplesOrWeights) {
  const Tensors permuted =
      Must(Call("permute_2d_sparse_data", {{"permute", Longs({kMany - 1})},
                                           {"lengths", Longs({}).Reshaped({kMany, 0})},
                                           {"values", Floats({})}}));
  ASSERT_EQ(permuted.size(), 2);
  EXPECT_EQ(permuted[0].shape(), (Shape{1, 0}));
}

TEST_P(JaggedTest, BadPermutationsAreNamed) {
  const Int64s lengths = {1, 2, 0, 0, 2, 0};
  EXPECT_TRUE(Refused(Permute({0, 3}, lengths), {"permute[1] = 3 is not in [0, 3)"}));
  EXPECT_TRUE(Refused(Permute({0}, {1, 2, 0, 0, 1, 0}), {"lengths sums to 4", "5 values"}));
  EXPECT_TRUE(Refused(Permute({0}, {1, 2, 1, -1, 2, 0}), {"lengths[3] = -1"}));
  EXPECT_TRUE(Refused(Permute({0}, {5, INT64_MAX, INT64_MAX, 2, 0, 0}), {"lengths[1]"}));
  EXPECT_TRUE(Refused(Permute({0}, lengths, {{"permuted_lengths_sum", 4}}), {"= 4", "sum to 3"}));
}

INSTANTIATE_ON_BACKENDS(JaggedTest);

}  // namespace
}  // namespace sparseops
