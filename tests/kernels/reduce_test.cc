#include <algorithm>
#include <cmath>

#include "tests/support/backends.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

using testing::ElementsAre;

constexpr std::string_view kKinds[] = {"sum", "mean", "prod",       "max",     "min",
                                       "l1",  "l2",   "sum_square", "log_sum", "log_sum_exp"};

double Reference(std::string_view kind, const Doubles& values) {
  if (kind == "max") return std::ranges::max(values);
  if (kind == "min") return std::ranges::min(values);
  const bool product = kind == "prod";
  const bool absolute = kind == "l1";
  const bool squares = kind == "l2" || kind == "sum_square";
  const bool exponential = kind == "log_sum_exp";
  long double total = product;
  for (const double x : values) {
    const double term = absolute ? std::abs(x) : squares ? x * x : exponential ? std::exp(x) : x;
    total = product ? total * term : total + term;
  }
  if (kind == "mean") return total / values.size();
  return kind == "l2" ? std::sqrt(total) : kind.starts_with("log") ? std::log(total) : total;
}

// The values that go into each result.
std::vector<Doubles> Lists(const Tensor& x, const Int64s& axes) {
  std::vector<Doubles> lists;
  const Doubles values = Values(x);
  Int64s kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) kept.push_back(axis);
  }
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    size_t list = 0;
    for (const int axis : kept) list = list * x.dim(axis) + i / x.size(axis + 1) % x.dim(axis);
    if (list >= lists.size()) lists.resize(list + 1);
    lists[list].push_back(values[i]);
  }
  return lists;
}

class ReduceTest : public BackendTest {
 protected:
  Tensor Reduce(std::string_view kind, const Tensor& x, const Int64s& axes,
                Attributes attributes = {}) {
    return Run(Cat("reduce_", kind), {{"x", x}, {"axes", Longs(axes)}}, std::move(attributes));
  }

  void Check(const Tensor& x, const Int64s& axes, std::span<const std::string_view> kinds) {
    const std::vector<Doubles> lists = Lists(x, axes);
    for (const std::string_view kind : kinds) {
      Doubles expected;
      for (const Doubles& list : lists) expected.push_back(Reference(kind, list));
      const Tensor y = Reduce(kind, x, axes);
      EXPECT_EQ(y.dtype(), x.dtype());
      const Doubles rounded = Values(MakeTensor(x.dtype(), expected, y.shape()));
      EXPECT_TRUE(Near(y, rounded, Tolerance(x.dtype())))
          << Cat(kind, " of ", x.dtype(), x.shape(), " from axis ", axes[0]);
    }
  }

  std::mt19937 random_{3};
};

TEST_P(ReduceTest, MatchesTheReferenceOnEverySetOfAxes) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kFloat64}) {
    const Tensor x = RandomTensor(random_, dtype, {3, 2, 1, 5, 3}, 0.6, 1.4);
    for (int set = 1; set < 32; set += dtype == DType::kFloat32 ? 1 : 5) {
      Int64s axes;
      for (int axis = 0; axis < 5; ++axis) {
        if ((set >> axis & 1) != 0) axes.push_back(axis);
      }
      Check(x, axes, kKinds);
    }
  }
}

TEST_P(ReduceTest, MatchesTheReferenceAtEveryWidth) {
  constexpr std::string_view kSigned[] = {"sum", "max", "min", "l1", "log_sum_exp"};
  for (const int64_t width : {2, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 129}) {
    for (const int64_t axis : {0, 1}) {
      Check(RandomTensor(random_, DType::kFloat32, {5, width}, 0.7, 1.3), {axis}, kKinds);
      Check(RandomTensor(random_, DType::kFloat32, {width, 5}, -2, -1), {axis}, kSigned);
    }
  }
}

TEST_P(ReduceTest, LongAxesAndJobsLargeEnoughToBeSplit) {
  constexpr std::string_view kSome[] = {"mean", "l2", "min", "log_sum_exp"};
  Check(RandomTensor(random_, DType::kFloat32, {31, 8193}, 0, 9), {1}, kSome);
  Check(RandomTensor(random_, DType::kFloat32, {2, 33, 4100}, 0, 9), {1}, kSome);
  Check(RandomTensor(random_, DType::kFloat64, {1100, 3, 41}, 0, 9), {0, 2}, kSome);
}

TEST_P(ReduceTest, LongSumsStayAccurate) {
  // One running float32 sum would be about 1% off.
  constexpr int64_t kCount = 1 << 20;
  const Tensor x = Tensor::Of(std::vector<float>(kCount, 0.1f), {kCount / 2, 2});
  EXPECT_TRUE(Near(Reduce("sum", x, {}), {kCount * 0.1}, 5e-6));
  EXPECT_TRUE(Near(Reduce("sum", x, {0}), Doubles(2, kCount * 0.05), 5e-6));
}

TEST_P(ReduceTest, IntegersAreExactAndWrap) {
  for (const DType dtype : {DType::kInt32, DType::kInt64}) {
    Check(MakeTensor(dtype, {3, -4, 9, 7, 2, 1}, {2, 3}), {1}, kKinds);
  }
  const auto one = [&](std::string_view kind, const Int64s& x) {
    const Tensor y = Reduce(kind, Longs(x), {});
    return y.span<int64_t>()[0];
  };
  EXPECT_EQ(one("sum", {INT64_MAX - 2, 1}), INT64_MAX - 1);
  EXPECT_EQ(one("sum", {INT64_MAX, 1}), INT64_MIN);
  EXPECT_EQ(one("prod", {INT64_MIN, -1}), INT64_MIN);
  EXPECT_EQ(one("l1", {INT64_MIN}), INT64_MIN);
  EXPECT_EQ(one("max", {INT64_MAX - 2, INT64_MAX - 1}), INT64_MAX - 1);
  EXPECT_EQ(one("mean", {INT64_MAX, INT64_MAX}), INT64_MAX);
}

TEST_P(ReduceTest, BoolsAreNormalised) {
  const uint8_t bytes[] = {0, 0, 0, 2, 255, 1};
  const Tensor x = Tensor::View(DType::kBool, {3, 2}, bytes);
  EXPECT_THAT(Values(Reduce("max", x, {1})), ElementsAre(0, 1, 1));
  EXPECT_THAT(Values(Reduce("min", x, {1})), ElementsAre(0, 0, 1));
  EXPECT_THAT(Values(Reduce("max", Tensor::View(DType::kUInt8, {6}, bytes), {})), ElementsAre(255));
}

TEST_P(ReduceTest, NanWinsFromAnyPosition) {
  constexpr int64_t kSide = 70;
  Doubles diagonal(kSide * kSide, 1);
  for (int64_t i = 0; i < kSide; ++i) diagonal[i * kSide + i] = NAN;
  for (const std::string_view kind : kKinds) {
    for (const int64_t axis : {0, 1}) {
      const Tensor y = Reduce(kind, Floats(diagonal, {kSide, kSide}), {axis});
      EXPECT_TRUE(Near(y, Doubles(kSide, NAN), 0)) << kind;
    }
  }
}

TEST_P(ReduceTest, LogSumExpTakesHugeAndInfiniteValues) {
  const Tensor x = Floats({1000, 1000, -INFINITY, -INFINITY, INFINITY, 1, -INFINITY, -500}, {4, 2});
  EXPECT_TRUE(
      Near(Reduce("log_sum_exp", x, {1}), {1000 + std::log(2), -INFINITY, INFINITY, -500}, 1e-6));
}

TEST_P(ReduceTest, NoValuesGiveTheNeutralResult) {
  const Doubles results = {0, NAN, 1, -INFINITY, INFINITY, 0, 0, 0, -INFINITY, -INFINITY};
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor y = Reduce(kKinds[i], Floats({}, {2, 0}), {1});
    EXPECT_EQ(y.shape(), (Shape{2, 1}));
    EXPECT_TRUE(Near(y, Doubles(2, results[i]), 0)) << kKinds[i];
  }
  EXPECT_THAT(Values(Reduce("max", MakeTensor(DType::kInt32, {}, {0}), {})),
              ElementsAre(INT32_MIN));
  EXPECT_THAT(Values(Reduce("min", MakeTensor(DType::kBool, {}, {0}), {})), ElementsAre(1));
}

TEST_P(ReduceTest, HugeEmptyShapesCostNothing) {
  const int64_t many = int64_t{1} << 40;
  EXPECT_THAT(Values(Reduce("prod", Floats({}, {many, 2, 0}), {0, 2})), ElementsAre(1, 1));
  EXPECT_EQ(Reduce("mean", Floats({}, {many, 2, 0}), {1}).shape(), (Shape{many, 1, 0}));
  EXPECT_TRUE(Refused(Call("reduce_sum", {{"x", Floats({}, {many, 0})}, {"axes", Longs({1})}}),
                      {"the limit is"}, absl::StatusCode::kResourceExhausted));
}

TEST_P(ReduceTest, AxesAndAttributesShapeTheResult) {
  const Tensor x = Floats({1, -2, 3, -4, 5, -6}, {2, 3});
  EXPECT_EQ(Run("reduce_sum", {{"x", x}}).shape(), (Shape{1, 1}));
  EXPECT_EQ(Reduce("sum", x, {}, {{"keepdims", false}}).shape(), Shape{});
  EXPECT_THAT(Values(Reduce("sum", x, {-1, 1})), ElementsAre(2, -5));
  EXPECT_THAT(Values(Reduce("l1", x, {}, {{"noop_with_empty_axes", true}})),
              ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(Values(Reduce("sum_square", Floats({3}, {}), {})), ElementsAre(9));
  EXPECT_TRUE(Refused(Call("reduce_max", {{"x", x}, {"axes", Longs({0, 2})}}),
                      {"reduce_max: axes[1] = 2 is not in [-2, 2)"}));
}

INSTANTIATE_ON_BACKENDS(ReduceTest);

}  // namespace
}  // namespace sparseops
