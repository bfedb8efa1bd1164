#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "tests/support/backends.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

using testing::ElementsAre;

class SegmentSumCsrTest : public BackendTest {
 protected:
  absl::StatusOr<Tensors> Sum(const Int64s& csr_seg, const Tensor& values, int64_t batch_size) {
    return Call("segment_sum_csr", {{"csr_seg", Longs(csr_seg)}, {"values", values}},
                {{"batch_size", batch_size}});
  }
};

TEST_P(SegmentSumCsrTest, BatchSizeScalesTheBoundaries) {
  const Tensor values = Floats({1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
  EXPECT_THAT(Values(Must(Sum({0, 2, 3, 5}, values, 2))[0]), ElementsAre(10, 11, 34));
  EXPECT_THAT(Values(Must(Sum({1, 1, 3}, values, 2))[0]), ElementsAre(0, 18));
}

TEST_P(SegmentSumCsrTest, MatchesTheReferenceOnTinyAndHugeSegments) {
  std::mt19937 random(2);
  Int64s csr_seg = {0};
  for (int64_t length = 0; length < 70; ++length) csr_seg.push_back(csr_seg.back() + length);
  for (const int64_t length : {300'000, 0, 513}) csr_seg.push_back(csr_seg.back() + length);
  for (const DType dtype :
       {DType::kFloat32, DType::kBFloat16, DType::kFloat64, DType::kInt32, DType::kInt64}) {
    const Tensor values = RandomTensor(random, dtype, {csr_seg.back()}, 0, 9);
    const Doubles x = Values(values);
    Doubles expected;
    for (size_t s = 0; s + 1 < csr_seg.size(); ++s) {
      expected.push_back(std::accumulate(x.begin() + csr_seg[s], x.begin() + csr_seg[s + 1], 0.0));
    }
    const Tensor sums = Must(Sum(csr_seg, values, 1))[0];
    EXPECT_EQ(sums.dtype(), dtype);
    EXPECT_TRUE(Near(sums, expected, Tolerance(dtype))) << ToString(dtype);
  }
}

TEST_P(SegmentSumCsrTest, NoSegmentsGivesAnEmptyResult) {
  EXPECT_EQ(Must(Sum({0}, Floats({}), 0))[0].shape(), Shape{0});
  EXPECT_EQ(Must(Sum({1}, Floats({1, 2}), 2))[0].shape(), Shape{0});
}

TEST_P(SegmentSumCsrTest, BadBoundariesAreNamed) {
  const Tensor values = Floats({1, 2});
  EXPECT_TRUE(Refused(Sum({}, values, 1), {"segment_sum_csr: csr_seg is empty"}));
  EXPECT_TRUE(Refused(Sum({0, 4294967298}, values, 1), {"csr_seg[1]", "2 values"}));
  EXPECT_TRUE(Refused(Sum({0, 4}, values, int64_t{1} << 62), {"csr_seg[1]"}));
  EXPECT_TRUE(Refused(Sum({0, 2, 1}, values, 1), {"csr_seg[2]"}));
  EXPECT_TRUE(Refused(Sum({-1, 1}, values, 1), {"csr_seg[0]"}));
  EXPECT_TRUE(Refused(Sum({0, 1}, values, -1), {"batch_size"}));
}

INSTANTIATE_ON_BACKENDS(SegmentSumCsrTest);

class SegmentReduceTest : public BackendTest {
 protected:
  absl::StatusOr<Tensors> Reduce(const Tensor& data, const Int64s& lengths, const std::string& mode,
                                 double fill = 0) {
    return Call("segment_reduce", {{"data", data}, {"lengths", Longs(lengths)}},
                {{"reduce", mode}, {"fill", fill}});
  }
};

TEST_P(SegmentReduceTest, MatchesTheReferenceInEveryMode) {
  std::mt19937 random(8);
  const Int64s lengths = {3, 0, 1, 40, 600, 0};
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kFloat64}) {
    for (const int64_t dim : {1, 3, 17}) {
      const Tensor data = RandomTensor(random, dtype, {644, dim}, 1, 2);
      const Doubles x = Values(data);
      std::map<std::string, Doubles> expected;
      int64_t start = 0;
      for (const int64_t length : lengths) {
        for (int64_t column = 0; column < dim; ++column) {
          Doubles list;
          for (int64_t i = start; i < start + length; ++i) list.push_back(x[i * dim + column]);
          if (list.empty()) list = {-7};
          expected["sum"].push_back(std::accumulate(list.begin(), list.end(), 0.0));
          expected["mean"].push_back(expected["sum"].back() / list.size());
          expected["max"].push_back(std::ranges::max(list));
          expected["min"].push_back(std::ranges::min(list));
        }
        start += length;
      }
      for (const auto& [mode, values] : expected) {
        EXPECT_TRUE(Near(Must(Reduce(data, lengths, mode, -7))[0], values, Tolerance(dtype)))
            << Cat(mode, " ", dtype, " dim ", dim);
      }
    }
  }
}

TEST_P(SegmentReduceTest, OffsetsAndTrailingDims) {
  const Tensor output =
      Run("segment_reduce",
          {{"data", Floats({1, 2, NAN, 4}, {2, 1, 2})}, {"offsets", Longs({0, 0, 2})}},
          {{"reduce", "min"}});
  EXPECT_EQ(output.shape(), (Shape{2, 1, 2}));
  EXPECT_TRUE(Near(output, {0, 0, NAN, 2}, 0));
}

TEST_P(SegmentReduceTest, HugeEmptyShapesAreFreeOrRefused) {
  const int64_t many = int64_t{1} << 40;
  EXPECT_EQ(Must(Reduce(Floats({}, {many, 0}), {many}, "mean"))[0].shape(), (Shape{1, 0}));
  EXPECT_TRUE(Refused(Reduce(Floats({}, {0, many}), {0}, "sum"), {"the limit is"},
                      absl::StatusCode::kResourceExhausted));
}

TEST_P(SegmentReduceTest, BadSegmentsAreNamed) {
  EXPECT_TRUE(Refused(Reduce(Floats({1, 2}), {1}, "sum"), {"sums to 1", "2 rows of data"}));
  EXPECT_TRUE(Refused(Reduce(Floats({1, 2}), {-1, 3}, "sum"), {"lengths[0] = -1"}));
  EXPECT_TRUE(Refused(Reduce(Floats({1}, {}), {1}, "sum"), {"data has shape []"}));
  EXPECT_TRUE(Refused(Call("segment_reduce", {{"data", Floats({1})}}, {{"reduce", "sum"}}),
                      {"lengths or offsets"}));
}

INSTANTIATE_ON_BACKENDS(SegmentReduceTest);

class UnsortedSegmentSumTest : public BackendTest {
 protected:
  absl::StatusOr<Tensors> Sum(const Tensor& data, const Tensor& ids, int64_t num_segments) {
    return Call("unsorted_segment_sum", {{"data", data}, {"segment_ids", ids}},
                {{"num_segments", num_segments}});
  }
};

TEST_P(UnsortedSegmentSumTest, MatchesTheReferenceAndDropsNegativeIds) {
  std::mt19937 random(9);
  for (const DType dtype : kDTypes) {
    if (dtype == DType::kBool) continue;
    for (const auto& [segments, dim] : {std::pair(2, 1), {2, 19}, {3000, 3}}) {
      Int64s ids = RandomIndices(random, 2000, segments + 1);
      std::ranges::replace(ids, segments, INT64_MIN);
      const Tensor data = RandomTensor(random, dtype, {40, 50, dim}, 0, 9);
      const Doubles x = Values(data);
      Doubles expected(segments * dim);
      for (size_t i = 0; i < x.size(); ++i) {
        if (ids[i / dim] >= 0) expected[ids[i / dim] * dim + i % dim] += x[i];
      }
      if (dtype == DType::kUInt8) {
        for (double& sum : expected) sum = std::fmod(sum, 256);
      }
      const Tensor output = Must(Sum(data, Longs(ids).Reshaped({40, 50}), segments))[0];
      EXPECT_EQ(output.dtype(), dtype);
      EXPECT_EQ(output.shape(), (Shape{segments, dim}));
      EXPECT_TRUE(Near(output, expected, Tolerance(dtype))) << ToString(dtype);
    }
  }
}

TEST_P(UnsortedSegmentSumTest, EmptyAndScalarIds) {
  const int64_t many = int64_t{1} << 40;
  EXPECT_THAT(Values(Must(Sum(Floats({}), Longs({}), 2))[0]), ElementsAre(0, 0));
  EXPECT_THAT(Values(Must(Sum(Floats({5}), Longs({1}).Reshaped({}), 2))[0]), ElementsAre(0, 5));
  EXPECT_EQ(Must(Sum(Floats({1}), Longs({-1}), 0))[0].shape(), Shape{0});
  EXPECT_EQ(Must(Sum(Floats({}, {1, 0}), Longs({7}), many))[0].shape(), (Shape{many, 0}));
  EXPECT_TRUE(Refused(Sum(Floats({1}), Longs({7}), many), {"the limit is"},
                      absl::StatusCode::kResourceExhausted));
}

TEST_P(UnsortedSegmentSumTest, BadIdsAreNamed) {
  EXPECT_TRUE(
      Refused(Sum(Floats({1, 2}), Longs({-1, 3}), 3), {"segment_ids[1] = 3 is not in [0, 3)"}));
  EXPECT_TRUE(Refused(Sum(Floats({1, 2}), Longs({0}), 3), {"segment_ids has shape [1]", "[2]"}));
}

INSTANTIATE_ON_BACKENDS(UnsortedSegmentSumTest);

}  // namespace
}  // namespace sparseops
