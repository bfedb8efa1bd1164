#include "server/rows/key_index.h"

#include <map>
#include <numeric>

#include "tests/support/tensors.h"

namespace sparseops {
namespace {

// So the tables that an earlier release held within a limit still fit.
TEST(KeyIndex, TakesAtMost28BytesAKey) {
  for (int64_t keys = 1000; keys < 1'000'000; keys += keys / 5) {
    MemoryBudget budget(28 * keys, "the bound");
    KeyIndex index;
    EXPECT_TRUE(index.Reserve(keys, budget).ok()) << keys;
  }
}

TEST(KeyIndexTest, FollowsAMapThroughInsertsErasesAndGrowth) {
  MemoryBudget budget(INT64_MAX, "");
  std::mt19937 random(4);
  Int64s keys = {0, -1, INT64_MIN, INT64_MAX};
  for (int64_t i = 1; i < 3000; ++i) keys.push_back(i << 40);
  KeyIndex index;
  std::map<int64_t, int64_t> expected;
  for (int64_t address = 1; address < 20'000; ++address) {
    const int64_t key = keys[random() % keys.size()];
    if (const auto old = expected.extract(key)) {
      ASSERT_EQ(index.Erase(key), old.mapped());
      ASSERT_EQ(index.Erase(key), 0);
      continue;
    }
    if (!index.HasCapacityFor(1)) index = Must(index.WithCapacityFor(1, budget));
    const KeyIndex::Entry entry = {key, expected[key] = address};
    index.Assign({&entry, 1});
  }
  Int64s addresses(keys.size());
  EXPECT_EQ(index.Find(keys, addresses), keys.size() - expected.size());
  EXPECT_EQ(index.size(), expected.size());
  for (size_t i = 0; i < keys.size(); ++i) EXPECT_EQ(addresses[i], expected[keys[i]]);
  EXPECT_EQ(budget.used(), index.bytes());

  for (const int64_t parts : {1, 7, 100'000}) {
    int64_t listed = 0;
    for (int64_t part = 0; part < parts; ++part) {
      for (const auto& [key, value] : index.Entries(part, parts)) {
        ASSERT_EQ(index.PartOf(key, parts), part);
        ++listed;
      }
    }
    EXPECT_EQ(listed, index.size()) << parts;
  }
}

TEST(KeyIndexTest, FindsEveryKeyWhenFullAndIsRemadeAtTheSameSize) {
  MemoryBudget budget(INT64_MAX, "");
  for (const int64_t capacity : {1, 150, 151, 153, 80'000}) {
    KeyIndex index = Must(KeyIndex().WithCapacityFor(capacity, budget));
    EXPECT_EQ(Must(KeyIndex().WithCapacityFor(index.capacity(), budget)).bytes(), index.bytes());
    for (int64_t key = 0; index.HasCapacityFor(1); key += 2) {
      const KeyIndex::Entry entry = {key, key + 1};
      index.Assign({&entry, 1});
    }
    Int64s keys(2 * index.size());
    std::iota(keys.begin(), keys.end(), 0);
    Int64s values(keys.size());
    EXPECT_EQ(index.Find(keys, values), index.size());
    for (const int64_t key : keys) ASSERT_EQ(values[key], key % 2 == 0 ? key + 1 : 0);
  }
}

}  // namespace
}  // namespace sparseops
