#include "server/durability/ledger.h"

#include <atomic>
#include <thread>

#include "tests/support/tensors.h"

namespace sparseops {
namespace {

class RequestLedgerTest : public testing::Test {
 protected:
  MemoryBudget budget_{128 << 10, "--memory-limit"};
};

TEST_F(RequestLedgerTest, OfManyCallsWithOneIdOneApplies) {
  RequestLedger ledger(1000, budget_);
  std::atomic<int> applied = 0;
  const auto call = [&] {
    for (int id = 0; id < 500; ++id) {
      const std::string text = Cat(id);
      RequestLedger::Claim claim = Must(ledger.Begin(text));
      if (Must(claim.IsRepeat({}, {}))) continue;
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
  ASSIGN_OR_RETURN(RequestLedger::Claim claim, ledger.Begin(id));
  if (Must(claim.IsRepeat({}, {}))) return absl::AlreadyExistsError("a repeat");
  claim.MarkApplied();
  return absl::OkStatus();
}

TEST_F(RequestLedgerTest, ARepeatTooOldToRecogniseIsRefusedWhateverTheClocksSay) {
  RequestLedger first(100, budget_);
  for (int count = 1; count <= 150; ++count) Must(Apply(first, Id(9000, 1, count)));
  RequestLedger restored(100, budget_);
  const RequestLedger::Contents contents = first.Copy();
  restored.Add(contents.applied, contents.forgotten);
  for (RequestLedger* ledger : {&first, &restored}) {
    EXPECT_TRUE(Refused(Apply(*ledger, Id(9000, 1, 50)), {"older"}, absl::StatusCode::kAborted));
    EXPECT_TRUE(absl::IsAlreadyExists(Apply(*ledger, Id(9000, 1, 51))));
    EXPECT_TRUE(Apply(*ledger, Id(5, 2, 1)).ok());
    EXPECT_TRUE(Apply(*ledger, Id(5, 1, 151)).ok());
  }
}

TEST_F(RequestLedgerTest, EndlessProcessesTakeBoundedMemoryAndNoneIsAppliedTwice) {
  RequestLedger ledger(100, budget_);
  for (int process = 1; process <= 1000; ++process) Must(Apply(ledger, Id(process, process, 1)));
  EXPECT_LE(ledger.Copy().forgotten.processes.size(), 13);
  for (int process = 1; process <= 1000; ++process) {
    EXPECT_FALSE(Apply(ledger, Id(process, process, 1)).ok()) << process;
  }
}

TEST_F(RequestLedgerTest, TheClientsIdsDoNotPushOutOthers) {
  RequestLedger ledger(100, budget_);
  const std::string others[] = {"day-1", "1-2-3", Id(1, 1, 1) + "-", Id(1, 1, 1) + "-2"};
  for (const std::string& id : others) Must(Apply(ledger, id));
  for (int count = 1; count <= 300; ++count) Must(Apply(ledger, Id(1, 1, count)));
  for (const std::string& id : others) EXPECT_TRUE(absl::IsAlreadyExists(Apply(ledger, id))) << id;
}

TEST_F(RequestLedgerTest, AForgottenIdOfAnyFormIsRefusedAndNoOtherIs) {
  RequestLedger first(100, budget_);
  const auto batch = [](int number) { return Cat("batch-", number, ".csv"); };
  Must(Apply(first, "no number"));
  for (int i = 1; i <= 50'000; ++i) Must(Apply(first, batch(i ^ 1)));
  EXPECT_LE(first.Copy().forgotten.runs.size(), 4);
  RequestLedger restored(100, budget_);
  restored.Add(first.Copy().applied, first.Copy().forgotten);
  for (RequestLedger* ledger : {&first, &restored}) {
    for (const std::string& id : {Cat("no number"), batch(0), batch(17), batch(40'000)}) {
      EXPECT_TRUE(Refused(Apply(*ledger, id), {"older"}, absl::StatusCode::kAborted));
    }
    for (const std::string& id : {batch(1), Cat("batch-017.csv"), Cat("batch-17"), Cat("17")}) {
      EXPECT_TRUE(Apply(*ledger, id).ok()) << id;
    }
  }
}

TEST_F(RequestLedgerTest, IdsThatDoNotCountUpAreChargedToTheBudget) {
  RequestLedger ledger(100, budget_);
  absl::Status status;
  for (int i = 0; status.ok() && i < 100'000; ++i) status = Apply(ledger, Cat(2 * i));
  EXPECT_TRUE(
      Refused(status, {"request ids", "--memory-limit"}, absl::StatusCode::kResourceExhausted));
  EXPECT_TRUE(Apply(ledger, Id(1, 1, 1)).ok());
}

}  // namespace
}  // namespace sparseops
