#include "kernels/base/memory.h"

#include <gtest/gtest.h>

namespace sparseops {
namespace {

TEST(MemoryBudget, ARefusalIsRetryableOnlyIfLoansAreInTheWay) {
  MemoryBudget budget(100, "--flag");
  ASSERT_TRUE(budget.Reserve(50).ok());
  ASSERT_TRUE(budget.Lend(40));
  EXPECT_FALSE(budget.Lend(11));
  EXPECT_EQ(budget.lent(), 40);

  EXPECT_TRUE(IsRetryable(budget.Reserve(50)));
  const absl::Status too_large = budget.Reserve(51);
  EXPECT_TRUE(absl::IsResourceExhausted(too_large));
  EXPECT_FALSE(IsRetryable(too_large));

  budget.TakeBack(40);
  EXPECT_TRUE(budget.Reserve(50).ok());
}

TEST(MemoryBudget, TellsWhetherACallsOwnLoanIsInTheWay) {
  MemoryBudget budget(100, "--flag");
  ASSERT_TRUE(budget.Lend(90));
  const absl::Status refusal = Within("update", budget.Reserve(30));
  EXPECT_FALSE(MemoryBudget::WouldRefuseAgain(refusal, 70));
  EXPECT_TRUE(MemoryBudget::WouldRefuseAgain(refusal, 71));
  EXPECT_FALSE(MemoryBudget::WouldRefuseAgain(Retryable(absl::ResourceExhaustedError("")), 71));
}

}  // namespace
}  // namespace sparseops
