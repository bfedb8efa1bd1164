#include "server/engine/eviction.h"

#include "server/tables/commit.h"

namespace sparseops {

absl::Status EvictDueRows(const TablePtr& table, const Placement& placement) {
  constexpr int64_t kRowsAtATime = 2048;
  for (int64_t evicted = kRowsAtATime; evicted == kRowsAtATime;) {
    RequestLedger::Claim claim;
    ASSIGN_OR_RETURN(const Streams streams, placement.Lease({&table, 1}));
    Transaction transaction(claim, {&table, 1}, streams);
    const Buffer<int64_t> keys = table->DueForEviction(kRowsAtATime);
    evicted = std::ssize(keys);
    SimpleChange evict([&] {
      table->Evict(streams.On(table->device()), keys);
      return absl::OkStatus();
    });
    if (evicted > 0) RETURN_IF_ERROR(transaction.Commit(evict, {&table, 1}));
  }
  return absl::OkStatus();
}

Sweeper::Sweeper(const Catalog& catalog, const Placement& placement)
    : thread_([this, &catalog, &placement] {
        while (!stop_.WaitForNotificationWithTimeout(absl::Milliseconds(100))) {
          for (const TablePtr& table : catalog.List()) {
            if (table->read_only() || !table->spec()->retention.ttl) continue;
            EvictDueRows(table, placement).IgnoreError();  // a lost device, which calls report
          }
        }
      }) {}

}  // namespace sparseops
