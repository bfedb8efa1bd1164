#include <cmath>
#include <numeric>
#include <thread>

#include "tests/server/engine/engine_fixture.h"

namespace sparseops {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::Pointwise;

constexpr api::Initializer kUniform = {
    .kind = api::Initializer::Kind::kUniform, .low = -1, .high = 1};

class TablesTest : public EngineTest {
 protected:
  Doubles Pool(const api::Batch& batch, api::Missing missing = api::Missing::kInitial) {
    return Values(Must(engine().Lookup({batch, missing})).tensors[0].tensor);
  }
};

TEST_P(TablesTest, OneCallPoolsTablesOfMixedDimsKindsAndDevices) {
  Create("a", {.dim = 1, .rows = 3});
  Create("b", {.dim = 2}, "cpu");
  Write("a", {0, 1, 2}, {1, 2, 4});
  Write("b", {-1, INT64_MIN}, {1, -2, 3, -4});
  const api::Batch batch = {
      .features = Features(
          {{"a", api::Pooling::kMean, /*padding_key=*/-7}, {"b", api::Pooling::kMax}, {"a"}}),
      .keys = Longs({0, -7, 2, -1, INT64_MIN, 1, 1, 1}),
      .lengths = Longs({3, 0, 0, 2, 1, 2})};
  EXPECT_THAT(Pool(batch), ElementsAre(2.5, 0, 0, 2, 0, 3, -2, 4));
}

TEST_P(TablesTest, WeightedPoolingAndItsGradientShareTheirDivisor) {
  for (const auto& [pooling, divisor] : {std::pair(api::Pooling::kSum, 1.0),
                                         {api::Pooling::kMean, 7.0},
                                         {api::Pooling::kSqrtN, 5.0}}) {
    const std::string name = Cat(divisor);
    Create(name, {.dim = 1, .optimizer = Sgd()});
    Write(name, {5, 6}, {1, 2});
    const api::Batch batch = {.features = Features({{name, pooling}}),
                              .keys = Longs({5, 6, 5}),
                              .lengths = Longs({2, 1}),
                              .weights = Floats({3, 4, 0})};
    EXPECT_THAT(Pool(batch), Pointwise(DoubleNear(1e-6), {11 / divisor, 0.0}));
    Must(engine().Update({batch, {Floats({1, 1}, {2, 1})}}));
    EXPECT_THAT(Read(name, {5, 6}),
                Pointwise(DoubleNear(1e-6), {1 - 3 / divisor, 2 - 4 / divisor}));
  }
}

TEST_P(TablesTest, AKeyWithoutARowReadsAsTheValueItsFirstUpdateStartsFrom) {
  const TablePtr keyed = Create("keyed", {.dim = 3, .optimizer = Sgd(), .init = kUniform});
  Create("fixed", {.dim = 3, .rows = 10, .init = kUniform});
  Doubles row = Read("fixed", {7});
  EXPECT_NE(row, Read("fixed", {8}));
  const api::Batch batch = {Features({{"keyed"}}), Longs({7})};
  EXPECT_EQ(Pool(batch), row);
  EXPECT_THAT(Pool(batch, api::Missing::kZeros), Each(0));
  EXPECT_TRUE(Refused(engine().Lookup({batch, api::Missing::kError}), {"table 'keyed'", "key 7"},
                      absl::StatusCode::kNotFound));
  EXPECT_EQ(keyed->size(), 0);

  Must(Push("keyed", {7}, {0, 0, -1}));
  row[2] = static_cast<float>(row[2] + 1);
  EXPECT_EQ(Read("keyed", {7}), row);
  Must(engine().Delete({"keyed", Longs({7, 7, 8})}));
  EXPECT_EQ(keyed->size(), 0);
  EXPECT_EQ(Read("keyed", {7}), Read("fixed", {7}));
}

TEST_P(TablesTest, InitialValuesHaveTheirDistribution) {
  Create("t",
         {.dim = 101, .init = {.kind = api::Initializer::Kind::kNormal, .stddev = 2, .seed = 5}});
  Int64s keys(300);
  std::iota(keys.begin(), keys.end(), 0);
  const Doubles x = Read("t", keys);
  const auto n = static_cast<double>(x.size());
  EXPECT_NEAR(std::accumulate(x.begin(), x.end(), 0.0) / n, 0, 0.04);
  EXPECT_NEAR(std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / n, 4, 0.1);
}

TEST_P(TablesTest, FtrlKeepsWrittenWeightsUntilTheyGetAGradient) {
  for (const Attributes& settings :
       {Attributes{{"lr", 0.5}, {"l1", 0.3}, {"l2", 0.2}, {"beta", 1.0}},
        Attributes{{"lr", 0.5}, {"l1", 0.3}, {"multiply_linear_by_lr", true}, {"lr_power", -0.3}},
        Attributes{{"lr", 0.5}, {"initial_accumulator", 0.0}}}) {
    Create("t", {.dim = 3, .optimizer = Must(Optimizer::Make("ftrl", settings))});
    Write("t", {1}, {3, -2, 0});
    Must(Push("t", {1}, {0, 0, 0}));
    EXPECT_THAT(Read("t", {1}), Pointwise(DoubleNear(1e-5), {3.0, -2.0, 0.0}));
    Must(engine().DropTable({"t"}));
  }
}

TEST_P(TablesTest, WritingRowsRestartsSlotsAndWritingASlotKeepsTheRow) {
  const Optimizer adagrad =
      Must(Optimizer::Make("adagrad", {{"lr", 1.0}, {"initial_accumulator", 0.5}}));
  Create("t", {.dim = 1, .rows = 2, .optimizer = adagrad});
  Write("t", {0, 1}, {9, 8}, "accum");
  Write("t", {1, 1}, {3, 4});
  EXPECT_THAT(Read("t", {0, 1}), ElementsAre(0, 4));
  EXPECT_THAT(Read("t", {0, 1}, "accum"), ElementsAre(9, 0.5));
  Must(engine().Delete({"t", Longs({0, 1})}));
  EXPECT_THAT(Read("t", {0, 1}, "accum"), Each(0.5));
  EXPECT_TRUE(Refused(engine().Read({"t", Longs({0}), {}, "m"}), {"'m'", "accum"}));
}

TEST_P(TablesTest, ARefusedUpdateChangesNoTable) {
  const TablePtr keyed = Create("keyed", {.dim = 1, .optimizer = Sgd()});
  Create("fixed", {.dim = 1, .rows = 4, .optimizer = Sgd()});
  const auto update = [&](int64_t key, double grad) {
    return engine().Update({{Features({{"keyed"}, {"fixed"}}), Longs({9, 0, key}), Longs({1, 2})},
                            {Floats({1, grad}, {1, 2})}});
  };
  EXPECT_TRUE(Refused(update(7, 1), {"update: table 'fixed': keys[2] = 7 is not in [0, 4)"}));
  EXPECT_TRUE(Refused(update(1, NAN), {"grad[0, 1] = nan is not finite"}));
  EXPECT_EQ(keyed->size(), 0);
  EXPECT_EQ(keyed->step(), 0);
  EXPECT_THAT(Read("fixed", {0, 1}), Each(0));
}

TEST_P(TablesTest, WeightsThatCancelAreRefusedIfTheirScalesOverflow) {
  const TablePtr table = Create("t", {.dim = 1, .optimizer = Sgd()});
  const auto update = [&](api::Pooling pooling) {
    return engine().Update({{.features = Features({{"t", pooling}}),
                             .keys = Longs({1, 2, 3}),
                             .lengths = Longs({3}),
                             .weights = Floats({3e38, -3e38, 1e-30})},
                            {Floats({1e-3}, {1, 1})}});
  };
  EXPECT_TRUE(Refused(update(api::Pooling::kMean), {"divided by its bag's divisor is not finite"}));
  EXPECT_EQ(table->size(), 0);
  Must(update(api::Pooling::kSum));
  EXPECT_EQ(table->size(), 3);
}

TEST_P(TablesTest, RunningOutOfMemoryChangesNoTable) {
  const TablePtr small = Create("small", {.dim = 1, .optimizer = Sgd()});
  const TablePtr huge = Create("huge", {.dim = 1 << 16, .optimizer = Sgd()}, "cpu");
  Int64s keys(2001);
  std::iota(keys.begin(), keys.end(), 0);
  const api::UpdateRequest request = {
      {Features({{"small"}, {"huge"}}), Longs(keys), Longs({1, 2000})},
      {Floats(Doubles(65537, 1), {1, 65537})}};
  EXPECT_TRUE(Refused(engine().Update(request), {"table 'huge'", "--memory-limit"},
                      absl::StatusCode::kResourceExhausted));
  EXPECT_EQ(small->size(), 0);
  EXPECT_EQ(huge->counters().bytes, 0);
  Must(Push("small", {0}, {-1}));
  EXPECT_THAT(Read("small", {0}), ElementsAre(1));
}

TEST_P(TablesTest, InitialRowsAreBoundedForTheWholeCall) {
  Create("t", {.dim = 1024, .init = kUniform}, "cpu");
  Create("fixed", {.dim = 1024, .rows = 9000, .init = kUniform}, "cpu");
  Int64s keys(9000);  // 35 MiB of rows, in features of 12
  std::iota(keys.begin(), keys.end(), 0);
  const auto exhausted = absl::StatusCode::kResourceExhausted;
  EXPECT_TRUE(Refused(
      engine().Lookup({{Features({{"t"}, {"t"}, {"t"}}), Longs(keys), Longs({3000, 3000, 3000})}}),
      {"--max-message-size"}, exhausted));
  EXPECT_TRUE(Refused(engine().Delete({"fixed", Longs(keys)}), {"--max-message-size"}, exhausted));
}

TEST_P(TablesTest, ARepeatedRequestIsAppliedOnce) {
  Create("t", {.dim = 1, .rows = 2, .optimizer = Sgd()});
  EXPECT_FALSE(Push("t", {0}, {NAN}, "id").ok());
  EXPECT_FALSE(Must(Push("t", {0}, {-1}, "id")).repeated);
  EXPECT_TRUE(Must(Push("t", {0}, {-1}, "id")).repeated);
  EXPECT_TRUE(Refused(Push("t", {1}, {-1}, "id"), {"different change"}));
  EXPECT_TRUE(Refused(Push("t", {0}, {-2}, "id"), {"different change"}));
  EXPECT_THAT(Read("t", {0, 1}), ElementsAre(1, 0));
}

TEST_P(TablesTest, LookupsNeverSeeHalfAnUpdateAndNoUpdateIsLost) {
  constexpr int kUpdates = 40;
  Create("a", {.dim = 5, .rows = 100, .optimizer = Sgd()}, "cpu");
  Create("b", {.dim = 3, .optimizer = Sgd()});
  const auto train = [&](int64_t first_new_key) {
    for (int64_t i = 0; i < kUpdates; ++i) {
      Int64s keys(23);  // the new keys make the index grow meanwhile
      std::iota(keys.begin() + 3, keys.end(), first_new_key + 20 * i);
      keys[1] = 99;
      EXPECT_TRUE(engine()
                      .Update({{Features({{"a"}, {"b"}}), Longs(keys), Longs({2, 21})},
                               {Floats(Doubles(8, -1), {1, 8})}})
                      .ok());
    }
  };
  const api::Batch batch = {Features({{"b"}, {"a"}, {"a"}}), Longs({0, 0, 99}), Longs({1, 1, 1})};
  {
    const std::jthread first(train, 1'000), second(train, 1'000'000);
    for (int i = 0; i < 200; ++i) {
      const Doubles seen = Pool(batch);
      ASSERT_THAT(seen, Each(seen[0]));
    }
  }
  EXPECT_THAT(Pool(batch), Each(2 * kUpdates));
}

INSTANTIATE_ON_BACKENDS(TablesTest);

}  // namespace
}  // namespace sparseops
