#include "server/tables/locks.h"

#include "server/tables/placement.h"
#include "tests/support/backends.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

// A run on a network thread, which is interrupted as soon as it would wait.
class BriefScope final : public WorkScope {
 public:
  BriefScope() : WorkScope(/*brief=*/true) {}

 private:
  absl::Status CheckWanted(Clock::time_point /*now*/) const override { return absl::OkStatus(); }
};

TEST(TableLocksTest, AnInterruptedCallReleasesOnlyTheLocksThatItGot) {
  MemoryBudget memory(1 << 20, "");
  ReversedWorkers workers;
  const Placement placement =
      Must(Placement::Open({"cpu", std::nullopt, nullptr}, {workers, memory, 1 << 20}));
  const Streams streams = Must(placement.Lease({}));
  const TablePtr tables[] = {
      Must(placement.NewTable("free", {.dim = 1}, "", Table::Start::kBlank)),
      Must(placement.NewTable("held", {.dim = 1}, "", Table::Start::kBlank))};
  const auto can_lock = [&](std::span<const TablePtr> wanted) {
    const BriefScope scope;
    return WriterLocks::Take(wanted, streams).ok();
  };
  {
    const WriterGuard writer(*tables[1]);
    EXPECT_FALSE(can_lock(tables));
    EXPECT_TRUE(can_lock({&tables[0], 1}));
    EXPECT_FALSE(can_lock({&tables[1], 1}));
  }
  EXPECT_TRUE(can_lock(tables));
}

}  // namespace
}  // namespace sparseops
