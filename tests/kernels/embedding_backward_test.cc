#include <algorithm>
#include <cmath>
#include <map>

#include "tests/support/backends.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

using testing::ElementsAre;

struct Problem {
  DType dtype = DType::kFloat32;
  int64_t num_rows = 11;
  int64_t dim;
  Int64s lengths;
  std::string mode;
  bool weighted = false;
  bool by_frequency = false;
  std::optional<int64_t> padding;
};

class EmbeddingBackwardTest : public BackendTest {
 protected:
  absl::StatusOr<Tensors> Backward(const Tensor& grad, const Tensor& weight, const Int64s& indices,
                                   const Int64s& offsets, Attributes attributes) {
    return Call("embedding_bag_backward",
                {{"grad", grad},
                 {"weight", weight},
                 {"indices", Longs(indices)},
                 {"offsets", Longs(offsets)}},
                std::move(attributes));
  }

  // Compares with a plain loop in double precision.
  void Check(const Problem& p, double slack = 1) {
    SCOPED_TRACE(Cat(p.dtype, " dim ", p.dim, " ", p.mode));
    Int64s offsets = {0};
    for (const int64_t length : p.lengths) offsets.push_back(offsets.back() + length);
    const Int64s indices = RandomIndices(random_, offsets.back(), p.num_rows);
    const Tensor weight = RandomTensor(random_, p.dtype, {p.num_rows, p.dim});
    const Tensor grad = RandomTensor(random_, p.dtype, {std::ssize(p.lengths), p.dim});
    const Tensor sample_weights = RandomTensor(random_, p.dtype, {offsets.back()});

    const Doubles w = Values(weight), g = Values(grad), s = Values(sample_weights);
    std::map<int64_t, Doubles> sums;
    Doubles dots(indices.size());
    for (size_t bag = 0; bag < p.lengths.size(); ++bag) {
      Int64s kept;
      for (int64_t i = offsets[bag]; i < offsets[bag + 1]; ++i) {
        if (indices[i] != p.padding) kept.push_back(i);
      }
      for (int64_t column = 0; column < p.dim; ++column) {
        const auto value = [&](int64_t i) { return w[indices[i] * p.dim + column]; };
        const auto winner = std::ranges::max_element(kept, {}, value);
        const double gradient = g[bag * p.dim + column];
        for (const int64_t i : kept) {
          double scale = p.mode == "max" ? i == *winner : p.weighted ? s[i] : 1;
          if (p.mode == "mean") scale /= kept.size();
          if (p.by_frequency) scale /= std::ranges::count(indices, indices[i]);
          sums.try_emplace(indices[i], p.dim).first->second[column] += scale * gradient;
          dots[i] += value(i) * gradient;
        }
      }
    }
    Doubles rows, grad_rows;
    for (const auto& [row, sum] : sums) {
      rows.push_back(row);
      grad_rows.insert(grad_rows.end(), sum.begin(), sum.end());
    }

    std::vector<NamedTensor> inputs = {{"grad", grad},
                                       {"weight", weight},
                                       {"indices", Longs(indices)},
                                       {"offsets", Longs(offsets)}};
    if (p.weighted) inputs.push_back({"per_sample_weights", sample_weights});
    Attributes attributes = {
        {"mode", p.mode}, {"include_last_offset", true}, {"scale_grad_by_freq", p.by_frequency}};
    if (p.padding) attributes["padding_idx"] = *p.padding;
    const Tensors outputs = Must(Call("embedding_bag_backward", inputs, attributes));
    ASSERT_EQ(outputs.size(), p.weighted ? 3 : 2);
    EXPECT_EQ(Values(outputs[0]), rows);
    EXPECT_EQ(outputs[1].dtype(), p.dtype);
    EXPECT_TRUE(Near(outputs[1], grad_rows, Tolerance(p.dtype) * slack));
    if (p.weighted) {
      EXPECT_TRUE(Near(outputs[2], dots, Tolerance(p.dtype)));
    }
  }

  const Tensor weight_ = Floats({1, 2, 3, -4, -5, 6, 7, 8}, {4, 2});
  std::mt19937 random_{7};
};

TEST_P(EmbeddingBackwardTest, MatchesTheReferenceInEveryMode) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kFloat64}) {
    for (const int64_t dim : {1, 3, 8, 17, 100}) {
      Problem problem = {.dtype = dtype, .dim = dim, .lengths = RandomIndices(random_, 7, 9)};
      for (int options = 0; options < 8; ++options) {
        problem.padding = options % 2 == 0 ? std::optional<int64_t>(3) : std::nullopt;
        problem.mode = options < 2 ? "max" : options < 4 ? "mean" : "sum";
        problem.by_frequency = options == 2 || options == 5 || options == 6;
        problem.weighted = options >= 6;
        Check(problem);
      }
    }
  }
}

TEST_P(EmbeddingBackwardTest, FrequentRowsLongBagsAndManyRows) {
  Int64s lengths = RandomIndices(random_, 1500, 3);
  lengths.push_back(2000);
  for (const char* mode : {"sum", "max"}) {
    Check({.num_rows = 2, .dim = 5, .lengths = lengths, .mode = mode}, 100);
    Check({.num_rows = 5000, .dim = 2, .lengths = lengths, .mode = mode});
  }
  Check({.dim = 80, .lengths = lengths, .mode = "sum", .weighted = true}, 10);
}

TEST_P(EmbeddingBackwardTest, MaxOverMoreColumnsThanAreDoneAtOnce) {
  constexpr int64_t kKeys = 4096, kDim = 530;
  Doubles weight(2 * kDim), grad(kDim), expected(2 * kDim);
  for (int64_t column = 0; column < kDim; ++column) {
    const int64_t winner = (column % 3 == 0) * kDim + column;
    weight[winner] = 1;
    expected[winner] = grad[column] = column;
  }
  const Tensors outputs = Must(Backward(Floats(grad, {1, kDim}), Floats(weight, {2, kDim}),
                                        RandomIndices(random_, kKeys, 2), {0}, {{"mode", "max"}}));
  EXPECT_EQ(Values(outputs[1]), expected);
}

TEST_P(EmbeddingBackwardTest, AllBagsEmptyGivesNoRowsInEveryMode) {
  const Tensor grad = Floats({1, 2, 3, 4}, {2, 2});
  for (const char* mode : {"sum", "mean", "max"}) {
    EXPECT_EQ(Must(Backward(grad, weight_, {}, {0, 0}, {{"mode", mode}}))[1].shape(),
              (Shape{0, 2}));
    EXPECT_EQ(
        Must(Backward(grad, weight_, {1}, {0, 0}, {{"mode", mode}, {"padding_idx", 1}}))[0].size(),
        0);
  }
}

TEST_P(EmbeddingBackwardTest, NoColumns) {
  const int64_t many = int64_t{1} << 40;
  const Tensor none = Floats({}, {many, 0});
  const auto backward = [&](const Tensor& grad, const Tensor& indices, const Tensor& weights) {
    return Must(Call(
        "embedding_bag_backward",
        {{"grad", grad}, {"weight", none}, {"indices", indices}, {"per_sample_weights", weights}},
        {{"mode", "sum"}}));
  };
  EXPECT_EQ(backward(none, Longs({}).Reshaped({many, 0}), none)[2].shape(), none.shape());
  const Tensors outputs =
      backward(Floats({}, {1, 0}), Longs({many - 1, 5}).Reshaped({1, 2}), Floats({1, 2}, {1, 2}));
  EXPECT_THAT(Values(outputs[0]), ElementsAre(5, many - 1));
  EXPECT_THAT(Values(outputs[2]), ElementsAre(0, 0));
}

TEST_P(EmbeddingBackwardTest, EachRowIsScaledByItsOwnFrequency) {
  const Tensors outputs = Must(Backward(Floats({6, 6}, {1, 2}), weight_, {0, 0, 0, 2}, {0},
                                        {{"mode", "sum"}, {"scale_grad_by_freq", true}}));
  EXPECT_THAT(Values(outputs[0]), ElementsAre(0, 2));
  EXPECT_THAT(Values(outputs[1]), ElementsAre(6, 6, 6, 6));
}

TEST_P(EmbeddingBackwardTest, TheFirstTieOrNanTakesTheWholeGradient) {
  for (const double value : {1.0f, NAN, -INFINITY}) {
    const Tensors outputs =
        Must(Backward(Floats(Doubles(16, INFINITY), {1, 16}), Floats(Doubles(32, value), {2, 16}),
                      {1, 0}, {0}, {{"mode", "max"}}));
    Doubles expected(16, 0);
    expected.resize(32, INFINITY);
    EXPECT_EQ(Values(outputs[1]), expected);
  }
}

TEST_P(EmbeddingBackwardTest, Int32IndicesReachPastTwoToThe31Elements) {
  if (device().name() != "cpu") GTEST_SKIP() << "the untouched 4 GiB would have to be copied";
  constexpr int32_t kLast = 1 << 25;
  const Shape shape = {kLast + 1, 64};
  const Tensor weight(DType::kFloat16, shape,
                      Must(device().AllocateRows(Must(ByteSize(DType::kFloat16, shape)))));
  std::ranges::fill(weight.span<Float16>().last(64), Float16(1));
  std::vector<NamedTensor> inputs = {
      {"weight", weight}, {"indices", Tensor::Of(std::vector<int32_t>{0, kLast}, {1, 2})}};
  const Tensor ones = Run("embedding_bag", inputs, {{"mode", "max"}});
  EXPECT_EQ(Values(ones), Doubles(64, 1));

  inputs.push_back({"grad", ones});
  const Tensors outputs = Must(Call("embedding_bag_backward", inputs, {{"mode", "max"}}));
  EXPECT_EQ(outputs[0].dtype(), DType::kInt32);
  EXPECT_THAT(Values(outputs[0]), ElementsAre(0, kLast));
  Doubles expected(64, 0);
  expected.resize(128, 1);
  EXPECT_EQ(Values(outputs[1]), expected);
}

TEST_P(EmbeddingBackwardTest, BadInputIsNamed) {
  const Tensor grad = Floats({1, 2}, {1, 2});
  EXPECT_TRUE(Refused(Backward(grad, weight_, {1, 4}, {0}, {}),
                      {"embedding_bag_backward: indices[1] = 4 is not in [0, 4)"}));
  EXPECT_TRUE(
      Refused(Backward(grad, weight_, {1}, {0, 1}, {}), {"grad has shape [1, 2]", "[2, 2]"}));
  EXPECT_TRUE(
      Refused(Backward(grad, weight_, {1}, {0}, {{"mode", "max"}, {"scale_grad_by_freq", true}}),
              {"scale_grad_by_freq"}));
}

INSTANTIATE_ON_BACKENDS(EmbeddingBackwardTest);

}  // namespace
}  // namespace sparseops
