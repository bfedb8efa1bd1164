#include "server/engine/eviction.h"

#include <algorithm>

#include "server/durability/commit.h"

namespace sparseops {

namespace {

constexpr int64_t kRowsAtATime = 2048;
constexpr absl::Duration kSweepPeriod = absl::Milliseconds(100);

// Evicts the keys that `choose` gives under the writer lock, and returns how many they are.
absl::StatusOr<int64_t> Evict(const TablePtr& table, const Placement& placement, Store* store,
                              absl::FunctionRef<Buffer<int64_t>()> choose) {
  RequestLedger::Claim claim;
  ASSIGN_OR_RETURN(const Streams streams, placement.LeaseToChange({&table, 1}));
  Transaction transaction(store, claim, {&table, 1}, streams);
  const Buffer<int64_t> keys = choose();
  SimpleChange evict({{table.get(), stored::Evict{keys}}}, [&] {
    table->Evict(streams.On(table->device()), keys);
    return absl::OkStatus();
  });
  if (!keys.empty()) RETURN_IF_ERROR(transaction.Commit(evict, {&table, 1}));
  return std::ssize(keys);
}

// A crash prolongs a ttl by at most this many nanoseconds.
int64_t TickPeriod(double ttl) {
  return absl::ToInt64Nanoseconds(
      std::clamp(absl::Seconds(ttl / 100), kSweepPeriod, absl::Minutes(1)));
}

void Sweep(const Catalog& catalog, const Placement& placement, Store* store) {
  std::vector<TablePtr> ticking;
  for (const TablePtr& table : catalog.List([](Table& table) { return table.TakeDueUpkeep(); })) {
    if (!table->keyed()) continue;
    int64_t again = INT64_MAX;
    if (const std::optional<double> ttl = table->spec()->retention.ttl; ttl && store != nullptr) {
      again = TickPeriod(*ttl);
      int64_t& logged = table->history().logged_clock;
      if (table->size() > 0 && table->Clock() - logged >= again) {
        logged = table->Clock();
        ticking.push_back(table);
      }
    }
    // These fail on a lost device or a full disk, which calls report.
    if (!EvictDueRows(table, placement, store).ok() || !table->Shrink(false).ok()) again = 0;
    table->PlanUpkeep(again);
  }
  if (!ticking.empty()) store->Tick(ticking).IgnoreError();
}

}  // namespace

absl::Status EvictDueRows(const TablePtr& table, const Placement& placement, Store* store) {
  for (int64_t evicted = kRowsAtATime; evicted == kRowsAtATime;) {
    ASSIGN_OR_RETURN(evicted, Evict(table, placement, store,
                                    [&] { return table->DueForEviction(kRowsAtATime); }));
  }
  return absl::OkStatus();
}

absl::Status Trim(const TablePtr& table, int64_t keep, const Placement& placement, Store* store) {
  const int64_t parts = table->size() / kRowsAtATime + 1;
  std::vector<int64_t> quotas(size_t{UINT16_MAX} + 1);  // at first, all the rows of each time
  for (int64_t part = 0; part < parts; ++part) {
    ASSIGN_OR_RETURN(const Streams streams, placement.Lease({}));
    const TableLocks lock(TableLocks::Kind::kWriter, {&table, 1}, streams);
    for (const auto& [key, time] : table->CoarseTimes(part, parts)) ++quotas[time];
  }
  for (auto quota = quotas.rbegin(); quota != quotas.rend(); ++quota) {
    const int64_t kept = std::min(*quota, keep);
    *quota -= kept;
    keep -= kept;
  }
  for (int64_t part = 0; part < parts; ++part) {
    RETURN_IF_ERROR(Evict(table, placement, store, [&] {
                      Buffer<int64_t> keys;
                      for (const auto& [key, time] : table->CoarseTimes(part, parts)) {
                        if (quotas[time]-- > 0) keys.push_back(key);
                      }
                      return keys;
                    }).status());
  }
  return table->Shrink(true);
}

Sweeper::Sweeper(const Catalog& catalog, const Placement& placement, Store* store)
    : thread_([this, &catalog, &placement, store] {
        while (!stop_.WaitForNotificationWithTimeout(kSweepPeriod))
          Sweep(catalog, placement, store);
      }) {}

}  // namespace sparseops
