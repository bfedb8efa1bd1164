#include "server/tables/index_cut.h"

#include <map>
#include <random>

#include "tests/support/tensors.h"

namespace sparseops {
namespace {

TEST(IndexCutTest, GivesTheEntriesOfOneMomentInOrderWhateverItsWindow) {
  for (const int64_t window_bytes : {0, 20'000, 1 << 20}) {
    std::mt19937 random(1);
    MemoryBudget budget(INT64_MAX, "");
    const auto index = std::make_shared<KeyIndex>();
    const auto set = [&](KeyIndex::Entry entry) {
      Must(index->Reserve(1, budget));
      index->Assign({&entry, 1});
    };
    const auto any_key = [&] { return static_cast<int64_t>(random() % 20'000) - 10'000; };
    std::map<int64_t, int64_t> expected = {{INT64_MIN, 1}, {INT64_MAX, 2}};
    for (int i = 1; i <= 10'000; ++i) expected[any_key()] = i;
    for (const auto& [key, value] : expected) set({key, value});

    InterruptibleMutex lock;
    IndexCut cut({index}, lock, window_bytes);
    std::vector<std::pair<const int64_t, int64_t>> read;
    for (size_t before = SIZE_MAX; std::exchange(before, read.size()) != read.size();) {
      for (int i = 0; i < 100; ++i) {
        const int64_t key = any_key();
        cut.BeforeChange({&key, 1});
        i % 2 == 0 ? set({key, -1}) : void(index->Erase(key));
      }
      cut.Prepare();
      for (const IndexCut::Entry& entry : cut.Read(300)) read.emplace_back(entry.key, entry.value);
    }
    EXPECT_TRUE(std::ranges::equal(read, expected)) << window_bytes;
  }
}

}  // namespace
}  // namespace sparseops
