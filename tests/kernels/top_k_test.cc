#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/support/backends.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

using testing::ElementsAre;

class TopKTest : public BackendTest {
 protected:
  // Compares both directions with a stable sort.
  void Check(const Tensor& x, int axis, int64_t k) {
    const Doubles all = Values(x);
    const int64_t length = x.dim(axis);
    const int64_t inner = x.size(axis + 1);
    for (const bool largest : {true, false}) {
      Doubles values(x.size() / length * k);
      Doubles indices(values.size());
      for (int64_t list = 0; list < x.size() / length; ++list) {
        const double* first = &all[list / inner * length * inner + list % inner];
        Int64s order(length);
        std::iota(order.begin(), order.end(), 0);
        std::stable_sort(order.begin(), order.end(), [&](int64_t i, int64_t j) {
          const double high = first[(largest ? i : j) * inner];
          const double low = first[(largest ? j : i) * inner];
          return high > low || (std::isnan(high) && !std::isnan(low));
        });
        for (int64_t i = 0; i < k; ++i) {
          const int64_t place = (list / inner * k + i) * inner + list % inner;
          values[place] = first[order[i] * inner];
          indices[place] = static_cast<double>(order[i]);
        }
      }
      SCOPED_TRACE(Cat(x.dtype(), x.shape(), " axis ", axis, " k ", k, " largest ", largest));
      const Tensors top =
          Must(Call("top_k", {{"x", x}}, {{"k", k}, {"axis", axis}, {"largest", largest}}));
      EXPECT_EQ(top[0].dtype(), x.dtype());
      EXPECT_TRUE(Near(top[0], values, 0));
      EXPECT_TRUE(Near(top[1], indices, 0));
    }
  }

  std::mt19937 random_{4};
};

TEST_P(TopKTest, MatchesAStableSortAtEveryLength) {
  for (const int64_t length : {1, 2, 15, 16, 17, 64, 257, 1000}) {
    const Tensor x = RandomTensor(random_, DType::kFloat32, {2, length});
    for (const int64_t k : {int64_t{1}, int64_t{10}, int64_t{100}, length}) {
      if (k <= length) Check(x, 1, k);
    }
  }
}

TEST_P(TopKTest, TakesEveryNumberTypeAndAxis) {
  for (const DType dtype : kDTypes) {
    if (dtype == DType::kBool) continue;
    const Tensor x = RandomTensor(random_, dtype, {3, 70, 4}, dtype == DType::kUInt8 ? 0 : -9, 9);
    for (const int axis : {0, 1, 2}) Check(x, axis, 3);
  }
}

TEST_P(TopKTest, LongAndSortedLists) {
  Check(RandomTensor(random_, DType::kFloat32, {8, 35'000}), 1, 5);
  Doubles rising(35'000);
  std::iota(rising.begin(), rising.end(), 0);
  Check(Floats(rising), 0, 300);
}

TEST_P(TopKTest, TiesNanInfinitiesAndZeros) {
  const Doubles special = {NAN, -NAN, INFINITY, -INFINITY, 0.0, -0.0, 1, -1};
  for (const int64_t kinds : {1, 3, 8}) {
    Doubles x;
    for (const int64_t i : RandomIndices(random_, 17'000, kinds)) x.push_back(special[i]);
    Check(Floats(x), 0, 7);
    x.resize(200);
    Check(Floats(x), 0, 40);
    Check(MakeTensor(DType::kFloat64, x, {200}), 0, 200);
  }
}

TEST_P(TopKTest, ExtremeIntegersKeepTheirOrder) {
  const Tensor x = Longs({INT64_MAX - 1, INT64_MIN, INT64_MAX, INT64_MIN + 1});
  EXPECT_THAT(Values(Must(Call("top_k", {{"x", x}}, {{"k", 4}}))[1]), ElementsAre(2, 0, 3, 1));
}

TEST_P(TopKTest, EmptyResults) {
  const int64_t many = int64_t{1} << 40;
  EXPECT_EQ(Run("top_k", {{"x", Floats({}, {many, 0})}}, {{"k", 0}}).shape(), (Shape{many, 0}));
  EXPECT_EQ(Run("top_k", {{"x", Floats({}, {0, many})}}, {{"k", many}}).shape(), (Shape{0, many}));
}

TEST_P(TopKTest, BadArgumentsAreNamed) {
  const Tensor x = Floats({1, 2});
  EXPECT_TRUE(Refused(Call("top_k", {{"x", x}}, {{"k", 3}}), {"top_k: k = 3", "2 values"}));
  EXPECT_TRUE(Refused(Call("top_k", {{"x", x}}, {{"k", -1}}), {"k = -1"}));
  EXPECT_TRUE(Refused(Call("top_k", {{"x", x}}, {{"k", 1}, {"axis", 1}}), {"axis = 1"}));
  EXPECT_TRUE(Refused(Call("top_k", {{"x", Floats({1}, {})}}, {{"k", 1}}), {"axis = -1"}));
}

INSTANTIATE_ON_BACKENDS(TopKTest);

}  // namespace
}  // namespace sparseops
