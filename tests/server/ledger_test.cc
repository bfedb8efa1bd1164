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

std::string Id(int64_t time, int process, int count) {
  return Cat(time, "-", absl::Hex(process, absl::kZeroPad16), "-", count);
}

absl::Status Apply(RequestLedger& ledger, const std::string& id) {
  ASSIGN_OR_RETURN(RequestLedger::Claim claim, ledger.Begin(id, {}));
  if (claim.is_repeat()) return absl::AlreadyExistsError("a repeat");
  claim.MarkApplied();
  return absl::OkStatus();
}

TEST(RequestLedgerTest, ARepeatTooOldToRecogniseIsRefusedWhateverTheClocksSay) {
  RequestLedger first(100);
  for (int count = 1; count <= 150; ++count) Must(Apply(first, Id(9000, 1, count)));
  RequestLedger restored(100);
  const RequestLedger::Contents contents = first.Copy();
  restored.Add(contents.applied, contents.forgotten, contents.forgotten_time);
  for (RequestLedger* ledger : {&first, &restored}) {
    EXPECT_TRUE(Refused(Apply(*ledger, Id(9000, 1, 50)), {"older"}, absl::StatusCode::kAborted));
    EXPECT_TRUE(absl::IsAlreadyExists(Apply(*ledger, Id(9000, 1, 51))));
    EXPECT_TRUE(Apply(*ledger, Id(5, 2, 1)).ok());
    EXPECT_TRUE(Apply(*ledger, Id(5, 1, 151)).ok());
  }
}

TEST(RequestLedgerTest, EndlessProcessesTakeBoundedMemoryAndNoneIsAppliedTwice) {
  RequestLedger ledger(100);
  for (int process = 1; process <= 1000; ++process) Must(Apply(ledger, Id(process, process, 1)));
  EXPECT_LE(ledger.Copy().forgotten.size(), 13);
  for (int process = 1; process <= 1000; ++process) {
    EXPECT_FALSE(Apply(ledger, Id(process, process, 1)).ok()) << process;
  }
}

TEST(RequestLedgerTest, TheClientsIdsDoNotPushOutOthers) {
  RequestLedger ledger(100);
  const std::string others[] = {"day-1", "1-2-3", Id(1, 1, 1) + "-", Id(1, 1, 1) + "-2"};
  for (const std::string& id : others) Must(Apply(ledger, id));
  for (int count = 1; count <= 300; ++count) Must(Apply(ledger, Id(1, 1, count)));
  for (const std::string& id : others) EXPECT_TRUE(absl::IsAlreadyExists(Apply(ledger, id))) << id;
}

}  // namespace
}  // namespace sparseops
