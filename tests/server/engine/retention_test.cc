#include <algorithm>
#include <list>
#include <numeric>
#include <thread>

#include "tests/server/engine/engine_fixture.h"

namespace sparseops {
namespace {

using testing::ElementsAre;

class RetentionTest : public EngineTest {
 protected:
  TablePtr CreateWith(Retention retention) {
    return Create("t", {.dim = 1, .optimizer = Sgd(), .retention = retention});
  }
  // Adds 1 to each row.
  void Count(const Int64s& keys) { Must(Push("t", keys, Doubles(keys.size(), -1))); }
  absl::Status Alter(const std::string& field, const api::TableSpec& spec) {
    return engine().AlterTable({"t", {field}, spec}).status();
  }
};

TEST_P(RetentionTest, MaxRowsFollowsALeastRecentlyUpdatedList) {
  const TablePtr table = CreateWith({.max_rows = 40});
  std::mt19937 random(5);
  std::list<int64_t> order;
  Doubles expected(90);
  int64_t evictions = 0;
  for (int round = 0; round < 150; ++round) {
    Int64s keys = RandomIndices(random, 7, 90);
    std::ranges::sort(keys);
    const bool deletes = round % 10 == 0;
    deletes ? void(Must(engine().Delete({"t", Longs(keys)}))) : Count(keys);
    for (const int64_t key : keys) {
      order.remove(key);
      if (!deletes) order.push_back(key);
      expected[key] = deletes ? 0 : expected[key] + 1;
    }
    for (; order.size() > 40; order.pop_front(), ++evictions) expected[order.front()] = 0;
  }
  Int64s all(90);
  std::iota(all.begin(), all.end(), 0);
  EXPECT_EQ(Read("t", all), expected);
  EXPECT_EQ(table->size(), order.size());
  EXPECT_EQ(table->counters().evictions, evictions);
}

TEST_P(RetentionTest, AnEndlessKeyStreamTakesNoMoreMemory) {
  const TablePtr table = CreateWith({.max_rows = 1000});
  Int64s keys(300);
  int64_t settled = 0;
  for (int round = 0; round < 60; ++round) {
    std::iota(keys.begin(), keys.end(), round * 300);
    Count(keys);
    if (round == 15) settled = table->counters().bytes;
  }
  EXPECT_EQ(table->counters().bytes, settled);
}

TEST_P(RetentionTest, ABatchWithMoreDistinctKeysThanMaxRowsIsRefused) {
  CreateWith({.max_rows = 2});
  Count({1, 2, 1, 2});
  EXPECT_TRUE(Refused(Push("t", {1, 2, 3}, {1, 1, 1}), {"3 distinct keys", "max_rows is 2"}));
  EXPECT_THAT(Read("t", {1, 2, 3}), ElementsAre(2, 2, 0));
}

TEST_P(RetentionTest, AKeyIsAdmittedAtItsCountAndEvictsNothingBefore) {
  const TablePtr table = CreateWith({.max_rows = 2, .admit_after = 3});
  Write("t", {8, 9}, {5, 6});  // a write needs no admission
  Count({1, 2});
  Count({1, 9});
  EXPECT_THAT(Read("t", {1, 2, 8, 9}), ElementsAre(0, 0, 5, 7));
  Count({1});
  EXPECT_THAT(Read("t", {1, 2, 8, 9}), ElementsAre(1, 0, 0, 7));
  Count({2, 2});
  EXPECT_THAT(Read("t", {1, 2, 8, 9}), ElementsAre(1, 2, 0, 0));
  Count({9, 9});  // an evicted key counts from 0 again
  EXPECT_THAT(Read("t", {9}), ElementsAre(0));
}

TEST_P(RetentionTest, RowsExpireWithoutAnyCall) {
  const TablePtr table = CreateWith({.ttl = 3600});
  Count({1, 2});
  Must(Alter("admit_after", {}));  // evicts what is due
  EXPECT_EQ(table->size(), 2);
  Must(Alter("ttl", {.ttl = 0.02}));
  Count({3});
  while (table->size() > 0) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_EQ(table->counters().evictions, 3);
}

TEST_P(RetentionTest, LimitsCanBeSetLoweredAndCleared) {
  const TablePtr table = CreateWith({});
  Int64s keys(5000);
  std::iota(keys.begin(), keys.end(), 0);
  Count(keys);
  Must(Alter("max_rows", {.max_rows = 6000}));
  Count({7, 4999});
  Must(Alter("max_rows", {.max_rows = 2}));
  EXPECT_EQ(table->size(), 2);
  EXPECT_THAT(Read("t", {7, 4999}), ElementsAre(2, 2));
  EXPECT_TRUE(Refused(Alter("max_rows", {.max_rows = 0}), {"max_rows = 0"}));
  EXPECT_TRUE(Refused(Alter("optimizer", {}), {"optimizer is sgd"}));
  Must(Alter("max_rows", {}));
  Count(keys);
  EXPECT_EQ(table->size(), 5000);
}

INSTANTIATE_ON_BACKENDS(RetentionTest);

}  // namespace
}  // namespace sparseops
