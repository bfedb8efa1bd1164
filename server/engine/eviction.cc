#include "server/engine/eviction.h"

#include "server/tables/commit.h"

namespace sparseops {

absl::Status EvictDueRows(const TablePtr& table, const Placement& placement, Store* store) {
  constexpr int64_t kRowsAtATime = 2048;
  for (int64_t evicted = kRowsAtATime; evicted == kRowsAtATime;) {
    RequestLedger::Claim claim;
    ASSIGN_OR_RETURN(const Streams streams, placement.LeaseToChange({&table, 1}));
    Transaction transaction(store, claim, {&table, 1}, streams);
    const Buffer<int64_t> keys = table->DueForEviction(kRowsAtATime);
    evicted = std::ssize(keys);
    SimpleChange evict({{table.get(), stored::Evict{keys}}}, [&] {
      table->Evict(streams.On(table->device()), keys);
      return absl::OkStatus();
    });
    if (evicted > 0) RETURN_IF_ERROR(transaction.Commit(evict, {&table, 1}));
  }
  return absl::OkStatus();
}

Sweeper::Sweeper(const Catalog& catalog, const Placement& placement, Store* store)
    : thread_([this, &catalog, &placement, store] {
        while (!stop_.WaitForNotificationWithTimeout(absl::Milliseconds(100))) {
          for (const TablePtr& table : catalog.List()) {
            const Retention retention = table->spec()->retention;
            const bool too_large = table->size() > retention.max_rows.value_or(INT64_MAX);
            if (table->read_only() || !(retention.ttl || too_large)) continue;
            // A lost device or a full disk, which calls report.
            EvictDueRows(table, placement, store).IgnoreError();
          }
        }
      }) {}

}  // namespace sparseops
