#include "server/engine/eviction.h"

#include <algorithm>

#include "server/engine/rows.h"
#include "server/rows/keyed_rows.h"
#include "server/tables/upkeep.h"

namespace sparseops {
namespace {

constexpr int64_t kRowsAtATime = 2048;
constexpr absl::Duration kSweepPeriod = absl::Milliseconds(100);

// Evicts the keys that `choose` returns, and returns how many they are.
absl::StatusOr<int64_t> Evict(const TablePtr& table, const Placement& placement, Store* store,
                              absl::FunctionRef<Buffer<int64_t>(const WriteAccess&)> choose) {
  RequestLedger::Claim no_request;
  ASSIGN_OR_RETURN(const Streams streams, placement.LeaseToChange({&table, 1}));
  Transaction transaction(store, no_request, {{&table, 1}, streams});
  const Buffer<int64_t> keys = choose(transaction.locks());
  if (keys.empty()) return 0;
  ASSIGN_OR_RETURN(const std::unique_ptr<Change> eviction, NewEviction(*table, {keys}));
  RETURN_IF_ERROR(transaction.Commit(*eviction, {&table, 1}));
  return std::ssize(keys);
}

// Returns how often to log a table's clock. A crash prolongs a ttl by at most these nanoseconds.
int64_t TickPeriod(double ttl) {
  return absl::ToInt64Nanoseconds(
      std::clamp(absl::Seconds(ttl / 100), kSweepPeriod, absl::Minutes(1)));
}

// Returns whether the table may have rows to evict or memory to free. PlanUpkeep must then follow.
bool TakeDueUpkeep(Table& table) {
  const int64_t due = table.upkeep().due;
  if (due == INT64_MAX || table.read_only() || due > table.clock().Now()) return false;
  table.upkeep().due = INT64_MAX;
  return true;
}

// Makes upkeep due when the next row expires, or after `at_the_latest` nanoseconds if sooner.
void PlanUpkeep(Table& table, int64_t at_the_latest) {
  const WriterGuard writer(table);
  const int64_t now = table.clock().Now();
  table.upkeep().due =
      std::min({table.upkeep().due.load(), now + std::min(at_the_latest, INT64_MAX - now),
                table.retention(writer).NextExpiry(now)});
}

void Sweep(Database& database) {
  Store* const store = database.store();
  std::vector<TablePtr> ticking;
  for (const TablePtr& table : database.catalog().List(TakeDueUpkeep)) {
    if (!table->keyed()) continue;
    int64_t again = INT64_MAX;
    if (const std::optional<double> ttl = table->spec()->retention.ttl; ttl && store != nullptr) {
      again = TickPeriod(*ttl);
      int64_t& logged = table->upkeep().logged_clock;
      if (table->size() > 0 && table->clock().Now() - logged >= again) {
        logged = table->clock().Now();
        ticking.push_back(table);
      }
    }
    // These fail on a lost device or a full disk, which calls report. The next sweep tries again.
    if (!EvictDueRows(table, database.placement(), store).ok() ||
        !Shrink(*table, ShrinkWhen::kWasteful).ok()) {
      again = 0;
    }
    PlanUpkeep(*table, again);
  }
  if (!ticking.empty()) store->Tick(ticking).IgnoreError();
}

}  // namespace

absl::Status EvictDueRows(const TablePtr& table, const Placement& placement, Store* store) {
  const auto due = [&](const WriteAccess& access) {
    return table->retention(access).DueForEviction(table->size(), table->clock().Now(),
                                                   kRowsAtATime);
  };
  for (int64_t evicted = kRowsAtATime; evicted == kRowsAtATime;) {
    ASSIGN_OR_RETURN(evicted, Evict(table, placement, store, due));
  }
  return absl::OkStatus();
}

absl::Status Trim(const TablePtr& table, int64_t keep, const Placement& placement, Store* store) {
  const int64_t parts = table->size() / kRowsAtATime + 1;
  const auto entries = [&](const WriteAccess& access, int64_t part) {
    return table->mutable_rows(access).keyed()->index().Entries(part, parts);
  };
  // It counts the rows of each coarse time, and subtracts the newest `keep`. The rest are to go.
  std::vector<int64_t> to_evict(size_t{UINT16_MAX} + 1);
  for (int64_t part = 0; part < parts; ++part) {
    const WriterGuard writer(*table);
    for (const auto& entry : entries(writer, part))
      ++to_evict[KeyedRows::CoarseTimeIn(entry.value)];
  }
  for (auto count = to_evict.rbegin(); count != to_evict.rend(); ++count) {
    const int64_t kept = std::min(*count, keep);
    *count -= kept;
    keep -= kept;
  }
  for (int64_t part = 0; part < parts; ++part) {
    const auto oldest = [&](const WriteAccess& access) {
      Buffer<int64_t> keys;
      for (const auto& [key, value] : entries(access, part)) {
        if (to_evict[KeyedRows::CoarseTimeIn(value)]-- > 0) keys.push_back(key);
      }
      return keys;
    };
    RETURN_IF_ERROR(Evict(table, placement, store, oldest).status());
  }
  return Shrink(*table, ShrinkWhen::kAlways);
}

Sweeper::Sweeper(Database& database)
    : thread_([this, &database] {
        while (!stop_.WaitForNotificationWithTimeout(kSweepPeriod)) Sweep(database);
      }) {}

}  // namespace sparseops
