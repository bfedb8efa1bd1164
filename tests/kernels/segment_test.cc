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

}  // namespace
}  // namespace sparseops
