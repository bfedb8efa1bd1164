#include "server/durability/snapshot_cut.h"

#include <numeric>

#include "server/tables/locks.h"
#include "server/tables/placement.h"
#include "tests/support/backends.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

// Writes to the keys from `first` on, as a change does.
void Touch(const TablePtr& table, const Streams& streams, int64_t first, int64_t count) {
  std::vector<int64_t> keys(count);
  std::iota(keys.begin(), keys.end(), first);
  const WriterGuard writer(*table);
  TableReservation reservation =
      Must(table->Reserve(writer, streams.cpu(), keys, Table::Start::kInitialized));
  table->Publish(PublishLocks({&table, 1}, streams), streams.cpu(), reservation);
}

TEST(SnapshotCutTest, CountsTheRowsThatChangeAheadOfItUntilTheyAreHandedOut) {
  MemoryBudget memory(1 << 26, "");
  ReversedWorkers workers;
  const Placement placement =
      Must(Placement::Open({"cpu", std::nullopt, nullptr}, {workers, memory, 1 << 20}));
  const Streams streams = Must(placement.Lease({}));
  for (const ParsedSpec& spec : {ParsedSpec{.dim = 256}, ParsedSpec{.dim = 256, .rows = 1000}}) {
    const TablePtr table = Must(placement.NewTable("t", spec, "", Table::Start::kInitialized));
    Touch(table, streams, 0, 900);
    std::atomic<int64_t> held = 0;
    {
      SnapshotCut cut(table, held);
      Touch(table, streams, 800, 200);  // Half of these are new to the keyed table.
      EXPECT_GT(held, (table->keyed() ? 100 : 200) * table->layout().record_bytes);
      int64_t rows = 0;
      while (!cut.done()) {
        for (const SnapshotCut::Block& block : Must(cut.Next())) rows += block.records.dim(0);
      }
      EXPECT_EQ(rows, table->keyed() ? 900 : 1000);
      EXPECT_EQ(held, 0);
    }
    {
      SnapshotCut abandoned(table, held);
      Touch(table, streams, 0, 10);
      EXPECT_GT(held, 0);
    }
    EXPECT_EQ(held, 0);
  }
}

}  // namespace
}  // namespace sparseops
