#include "server/tables/ledger.h"

#include <atomic>
#include <thread>

#include "tests/support/tensors.h"

namespace sparseops {
namespace {

TEST(RequestLedgerTest, OfManyCallsWithOneIdOneApplies) {
  RequestLedger ledger;
  std::atomic<int> applied = 0;
  const auto call = [&] {
    for (int id = 0; id < 500; ++id) {
      RequestLedger::Claim claim = Must(ledger.Begin(Cat(id), {}));
      if (claim.is_repeat()) continue;
      std::this_thread::yield();
      ++applied;
      claim.MarkApplied();
    }
  };
  { const std::jthread first(call), second(call), third(call); }
  EXPECT_EQ(applied, 500);
}

}  // namespace
}  // namespace sparseops
