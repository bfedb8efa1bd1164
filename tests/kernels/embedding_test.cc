#include <cmath>

#include "tests/support/backends.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

using testing::ElementsAre;

class EmbeddingBagTest : public BackendTest {
 protected:
  const Tensor weight_ = Floats({1, 2, 3, -4, -5, 6, 7, 8}, {4, 2});
  std::mt19937 random_{1};

  absl::StatusOr<Tensors> Bag(const Int64s& indices, const Int64s& offsets, Attributes attributes) {
    return Call("embedding_bag",
                {{"weight", weight_}, {"indices", Longs(indices)}, {"offsets", Longs(offsets)}},
                std::move(attributes));
  }

  // Compares bags of the given lengths with a plain loop in double precision.
  void CheckRandomBags(DType dtype, int64_t dim, const Int64s& lengths, const std::string& mode,
                       bool weighted, std::optional<int64_t> padding, double slack = 1) {
    SCOPED_TRACE(Cat(dtype, " dim ", dim, " ", mode, weighted ? " weighted" : ""));
    constexpr int64_t kRows = 11;
    Int64s offsets = {0};
    for (const int64_t length : lengths) offsets.push_back(offsets.back() + length);
    const Int64s indices = RandomIndices(random_, offsets.back(), kRows);
    const Tensor table = RandomTensor(random_, dtype, {kRows, dim});
    const Tensor weights = RandomTensor(random_, dtype, {offsets.back()});

    const Doubles rows = Values(table);
    const Doubles scales = weighted ? Values(weights) : Doubles(indices.size(), 1);
    Doubles expected;
    for (size_t bag = 0; bag < lengths.size(); ++bag) {
      for (int64_t column = 0; column < dim; ++column) {
        double sum = 0, max = -INFINITY, count = 0;
        for (int64_t i = offsets[bag]; i < offsets[bag + 1]; ++i) {
          if (indices[i] == padding) continue;
          sum += scales[i] * rows[indices[i] * dim + column];
          max = std::max(max, rows[indices[i] * dim + column]);
          ++count;
        }
        expected.push_back(count == 0      ? 0
                           : mode == "sum" ? sum
                           : mode == "max" ? max
                                           : sum / count);
      }
    }

    std::vector<NamedTensor> inputs = {
        {"weight", table}, {"indices", Longs(indices)}, {"offsets", Longs(offsets)}};
    if (weighted) inputs.push_back({"per_sample_weights", weights});
    Attributes attributes = {{"mode", mode}, {"include_last_offset", true}};
    if (padding) attributes["padding_idx"] = *padding;
    const Tensor output = Run("embedding_bag", inputs, attributes);
    EXPECT_EQ(output.dtype(), dtype);
    EXPECT_EQ(output.shape(), (Shape{std::ssize(lengths), dim}));
    EXPECT_TRUE(Near(output, expected, Tolerance(dtype) * slack));
  }
};

TEST_P(EmbeddingBagTest, MatchesTheReferenceAtEveryWidth) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kFloat64}) {
    for (const int64_t dim : {1, 2, 3, 4, 5, 7, 8, 12, 15, 16, 17, 33, 64, 100, 129, 260}) {
      const Int64s lengths = RandomIndices(random_, 9, 12);
      for (const char* mode : {"sum", "mean", "max"}) {
        CheckRandomBags(dtype, dim, lengths, mode, false, std::nullopt);
        CheckRandomBags(dtype, dim, lengths, mode, false, 3);
      }
      CheckRandomBags(dtype, dim, lengths, "sum", true, std::nullopt);
      CheckRandomBags(dtype, dim, lengths, "sum", true, 3);
    }
  }
}

TEST_P(EmbeddingBagTest, LongBagsBesideShortOnes) {
  const Int64s lengths = {3, 0, 512, 513, 1, 5000, 0};
  for (const char* mode : {"sum", "mean", "max"}) {
    CheckRandomBags(DType::kFloat32, 20, lengths, mode, false, std::nullopt, 10);
    CheckRandomBags(DType::kFloat16, 1, lengths, mode, false, 0);
  }
  CheckRandomBags(DType::kFloat64, 3, lengths, "sum", true, std::nullopt, 10);
}

TEST_P(EmbeddingBagTest, JobLargeEnoughToBeSplit) {
  const Int64s lengths = RandomIndices(random_, 1500, 9);
  CheckRandomBags(DType::kFloat32, 96, lengths, "mean", false, std::nullopt);
  CheckRandomBags(DType::kFloat32, 96, lengths, "sum", true, 2);
}

TEST_P(EmbeddingBagTest, AllBagsEmptyGivesZerosInEveryMode) {
  for (const char* mode : {"sum", "mean", "max"}) {
    const Tensor output = Must(Bag({}, {0, 0, 0}, {{"mode", mode}}))[0];
    EXPECT_EQ(output.shape(), (Shape{3, 2}));
    EXPECT_EQ(Values(output), Doubles(6, 0)) << mode;
  }
}

TEST_P(EmbeddingBagTest, NoBagsOrNoColumns) {
  EXPECT_EQ(Must(Bag({}, {}, {}))[0].shape(), (Shape{0, 2}));
  const int64_t many = int64_t{1} << 40;
  const Tensor indices = Longs({}).Reshaped({many, 0});
  EXPECT_EQ(Run("embedding_bag", {{"weight", Floats({}, {4, 0})}, {"indices", indices}}).shape(),
            (Shape{many, 0}));
  EXPECT_TRUE(Refused(Call("embedding_bag", {{"weight", weight_}, {"indices", indices}}),
                      {"the limit is"}, absl::StatusCode::kResourceExhausted));
}

TEST_P(EmbeddingBagTest, TwoDimensionalIndicesIgnoreIncludeLastOffset) {
  const Tensor output =
      Run("embedding_bag", {{"weight", weight_}, {"indices", Longs({0, 1, 2, 3}).Reshaped({2, 2})}},
          {{"mode", "sum"}, {"include_last_offset", true}});
  EXPECT_THAT(Values(output), ElementsAre(4, -2, 2, 14));
}

TEST_P(EmbeddingBagTest, NanWinsMaxFromAnyPositionAndInfinitySurvives) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
    Doubles rows(16, 1);
    rows.resize(32, NAN);
    rows.resize(48, INFINITY);
    Doubles expected(32, NAN);
    expected.resize(48, INFINITY);
    const Tensor output = Run("embedding_bag",
                              {{"weight", MakeTensor(dtype, rows, {3, 16})},
                               {"indices", Longs({0, 1, 1, 0, 0, 2}).Reshaped({3, 2})}},
                              {{"mode", "max"}});
    EXPECT_TRUE(Near(output, expected, 0));
  }
}

TEST_P(EmbeddingBagTest, BadIndexIsNamed) {
  for (const int64_t bad : {int64_t{4}, int64_t{-1}, (int64_t{1} << 32) + 1, INT64_MIN}) {
    const std::string error = Cat("embedding_bag: indices[1] = ", bad, " is not in [0, 4)");
    EXPECT_TRUE(Refused(Bag({1, bad}, {0}, {}), {error}));
    EXPECT_TRUE(Refused(Bag({1, bad}, {0}, {{"padding_idx", 1}}), {error}));
  }
}

TEST_P(EmbeddingBagTest, BadOffsetsAreNamed) {
  const auto bag = [&](const Int64s& offsets) {
    return Bag({0, 1, 2, 3}, offsets, {{"include_last_offset", true}});
  };
  EXPECT_TRUE(Refused(bag({0, 3, 1, 4}), {"offsets[2]"}));
  EXPECT_TRUE(Refused(bag({0, 5}), {"offsets[1]", "4 indices"}));
  EXPECT_TRUE(Refused(bag({0, 3}), {"offsets[1]", "4 indices"}));
  EXPECT_TRUE(Refused(bag({1, 4}), {"offsets[0]"}));
  EXPECT_TRUE(Refused(bag({}), {"offsets is empty"}));
}

INSTANTIATE_ON_BACKENDS(EmbeddingBagTest);

}  // namespace
}  // namespace sparseops
