#include "kernels/base/work_scope.h"

#include <gtest/gtest.h>

#include <vector>

#include "kernels/base/workers.h"
#include "kernels/core/sort.h"
#include "kernels/core/unique.h"

namespace sparseops {
namespace {

struct TestScope final : WorkScope {
  explicit TestScope(bool brief) : WorkScope(brief) {}

  absl::Status CheckWanted(Clock::time_point /*now*/) const override { return wanted; }
  void Schedule(std::function<void()> task) override { scheduled.push_back(std::move(task)); }

  absl::Status wanted;
  std::vector<std::function<void()>> scheduled;
};

TEST(WorkScope, ALargeJobStopsSoonEvenOnOneThread) {
  TestScope scope(/*brief=*/false);
  int64_t done = 0;
  Workers().ParallelFor(1000, int64_t{1} << 30, [&](int64_t begin, int64_t end) {
    done += end - begin;
    scope.wanted = absl::CancelledError("enough");
  });
  EXPECT_LT(done, 10);
  scope.wanted = absl::OkStatus();
  EXPECT_TRUE(absl::IsCancelled(WorkScope::Check()));
  EXPECT_FALSE(WorkScope::WillRestart());

  const WorkScope::Uninterruptible whole;
  EXPECT_TRUE(WorkScope::Check().ok());
}

TEST(WorkScope, GroupingKeysCanBeInterrupted) {
  TestScope scope(/*brief=*/false);
  scope.wanted = absl::CancelledError("enough");
  const std::vector<int64_t> keys(100'000, 1);
  EXPECT_TRUE(absl::IsCancelled(TryUnique(keys).status()));
  EXPECT_TRUE(absl::IsCancelled(SortKeys(keys, 2).status()));
  EXPECT_EQ(Unique(keys).values.size(), 1);
}

TEST(WorkScope, ABriefRunRestartsOnceItsWorkAddsUp) {
  const TestScope scope(/*brief=*/true);
  EXPECT_TRUE(WorkScope::Check(10 << 20).ok());
  EXPECT_FALSE(WorkScope::Check(10 << 20).ok());
  EXPECT_TRUE(WorkScope::WillRestart());
}

TEST(WorkScope, ABriefRunRestartsOnceItHasComputedForLong) {
  const TestScope scope(/*brief=*/true);
  while (!WorkScope::ShouldStop()) continue;
  EXPECT_TRUE(WorkScope::WillRestart());
}

TEST(WorkScope, ARunWithEffectsNeverRestarts) {
  const TestScope scope(/*brief=*/true);
  EXPECT_TRUE(WorkScope::BeginEffects().ok());
  EXPECT_TRUE(WorkScope::Check(WorkScope::kLong).ok());
}

TEST(WorkScope, OnlyABriefRunPassesWorkOn) {
  for (const bool brief : {false, true}) {
    TestScope scope(brief);
    bool ran = false;
    WorkScope::RunAside([&] { ran = true; });
    EXPECT_EQ(ran, !brief);
    EXPECT_EQ(scope.scheduled.size(), brief ? 1 : 0);
  }
}

}  // namespace
}  // namespace sparseops
