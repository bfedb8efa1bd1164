#include <algorithm>
#include <set>

#include "kernels/base/memory_meter.h"
#include "kernels/base/work_scope.h"
#include "server/rows/row_entry.h"
#include "server/tables/table.h"

namespace sparseops {
namespace {

// A generation of candidates holds this many keys, or `max_rows` if that is more.
constexpr int64_t kMinCandidates = 1 << 20;
// In a table that evicts, Publish lists the keys that it keeps and those that it evicts.
constexpr int64_t kPublishBytesPerKey = 32;

// Turns the keys' entries into addresses, and gives new entries for those that are older than
// `now`.
Buffer<KeyIndex::Entry> Renew(std::span<const int64_t> keys, std::span<int64_t> entries,
                              uint16_t now) {
  Buffer<KeyIndex::Entry> renewed(keys.size());
  size_t count = 0;
  for (size_t i = 0; i < keys.size(); ++i) {
    const int64_t old = std::exchange(entries[i], AddressIn(entries[i]));
    renewed[count] = {keys[i], RowEntry(entries[i], now)};
    count += (old != 0) & (CoarseTimeIn(old) != now);
  }
  renewed.resize(count);
  return renewed;
}

}  // namespace

void Table::NotifyObservers(Stream& stream, std::span<const int64_t> keys) {
  const WorkScope::Uninterruptible for_their_sake;
  const MemoryMeter::Unmetered counted_by_observers;
  for (Observer* observer : observers_) observer->BeforeChange(stream, keys);
}

void Table::CountBytes() {
  if (!keyed()) return;
  counters_.bytes =
      index_.bytes() + arena_.bytes() + admission_.bytes() + (recency_ ? recency_->bytes() : 0);
}

absl::Status Table::Grow(int64_t more) {
  std::optional<KeyIndex> other;
  if (!index_.HasRoomFor(more)) {
    ASSIGN_OR_RETURN(other, index_.WithRoomFor(more, resources_.host_memory));
  }
  RETURN_IF_ERROR(arena_.Reserve(more));
  if (other) {
    const std::lock_guard lock(rows_lock_);  // released before the old index is freed
    std::swap(index_, *other);
  }
  CountBytes();
  return absl::OkStatus();
}

absl::StatusOr<Table::Reservation> Table::Reserve(Stream& stream, std::span<const int64_t> keys,
                                                  Start start, std::optional<Bags> occurrences) {
  absl::StatusOr<Reservation> reservation = TryReserve(stream, keys, start, occurrences);
  if (!absl::IsResourceExhausted(reservation.status()) || observers_.empty()) return reservation;
  // A change has the better claim to memory than an export.
  for (Observer* observer : observers_) {
    const MemoryMeter::Unmetered counted_by_observer;
    observer->GiveUp(reservation.status());
  }
  return TryReserve(stream, keys, start, occurrences);
}

absl::StatusOr<Table::Reservation> Table::TryReserve(Stream& stream, std::span<const int64_t> keys,
                                                     Start start, std::optional<Bags> occurrences) {
  Reservation reservation = {.keys = keys};
  Records& records = reservation.records;
  if (!keyed()) {
    ASSIGN_OR_RETURN(records, Find(stream, {"keys"}, keys, Missing::kError));
  } else {
    // A shard evicts instead, since the others may be applying their parts. Its client checks.
    if (const auto max_rows = MaxRows();
        max_rows && std::ssize(keys) > max_rows && shard().whole()) {
      return Invalid("there are ", keys.size(), " distinct keys, but max_rows is ", *max_rows);
    }
    if (recency_) {
      RETURN_IF_ERROR(MemoryMeter::SetAside(kPublishBytesPerKey * std::ssize(keys)));
      RETURN_IF_ERROR(recency_->Reserve(std::ssize(keys), resources_.host_memory));
    }
    records.addresses.resize(keys.size());
    records.list = RowList::At(records.addresses);
    records.missing = index_.Find(keys, records.addresses);
    reservation.renewed = Renew(keys, records.addresses, CoarseTime(change_time_));
  }
  const absl::Status status = Refusable([&] {
    if (records.missing > 0)
      RETURN_IF_ERROR(ReserveNewKeys(stream, reservation, start, occurrences));
    reservation.renewed_slots = index_.Locate(reservation.renewed);
    return absl::OkStatus();
  });
  if (!status.ok()) {
    Cancel(reservation);
    return status;
  }
  NotifyObservers(stream, keys);
  return reservation;
}

absl::Status Table::ReserveNewKeys(Stream& stream, Reservation& reservation, Start start,
                                   std::optional<Bags> occurrences) {
  Records& records = reservation.records;
  RETURN_IF_ERROR(WorkScope::Check());
  Buffer<int64_t> positions;
  Buffer<int64_t> keys;
  positions.reserve(records.missing);
  keys.reserve(records.missing);
  for (int64_t i = 0; i < std::ssize(reservation.keys); ++i) {
    if (records.addresses[i] != 0) continue;
    positions.push_back(i);
    keys.push_back(reservation.keys[i]);
  }

  const int64_t admit_after = occurrences ? spec()->retention.admit_after : 1;
  const Buffer<int64_t> counts = admit_after > 1 ? admission_.Counts(keys) : Buffer<int64_t>();
  Buffer<int64_t> addresses(keys.size());
  // The lists are made first, so that a refusal cannot come between taking a record and noting it.
  reservation.added.reserve(keys.size());
  reservation.waiting.reserve(counts.size());
  reservation.throwaway.reserve(counts.size());
  RETURN_IF_ERROR(Grow(records.missing));
  RETURN_IF_ERROR(WorkScope::Check());
  for (size_t i = 0; i < keys.size(); ++i) {
    records.addresses[positions[i]] = addresses[i] = arena_.Take();
    const int64_t count = admit_after > 1 ? counts[i] + occurrences->length(positions[i]) : 1;
    if (count >= admit_after) {
      reservation.added.push_back({keys[i], RowEntry(addresses[i], CoarseTime(change_time_))});
    } else {
      reservation.waiting.push_back({keys[i], count});
      reservation.throwaway.push_back(addresses[i]);
    }
  }
  reservation.added_slots = index_.Locate(reservation.added);
  RETURN_IF_ERROR(admission_.Reserve(std::ssize(reservation.waiting), resources_.host_memory));
  return start == Start::kBlank ? absl::OkStatus()
                                : Initialize(stream, keys, RowList::At(addresses));
}

void Table::Cancel(Reservation& reservation) {
  const MemoryMeter::NoThrow no_throw;
  for (const KeyIndex::Entry& entry : reservation.added) arena_.Give(AddressIn(entry.value));
  for (const int64_t address : reservation.throwaway) arena_.Give(address);
  reservation = {};
}

void Table::Publish(Stream& stream, Reservation& reservation) {
  if (!keyed()) return;
  const std::optional<int64_t> max_rows = MaxRows();
  const int64_t added = std::ssize(reservation.added);
  index_.Assign(reservation.renewed, reservation.renewed_slots);
  index_.Assign(reservation.added, reservation.added_slots);
  counters_.size = index_.size();
  if (spec()->retention.admit_after > 1) {
    for (const KeyIndex::Entry& entry : reservation.added) admission_.Forget(entry.key);
    admission_.Record(reservation.waiting, std::max(max_rows.value_or(0), kMinCandidates));
  }

  if (recency_) {
    Buffer<int64_t> kept;
    kept.reserve(reservation.keys.size());
    auto waiting = reservation.waiting.begin();  // in the same order as the keys
    for (const int64_t key : reservation.keys) {
      if (waiting != reservation.waiting.end() && waiting->key == key) {
        ++waiting;
      } else {
        kept.push_back(key);
      }
    }
    recency_->Touch(kept, change_time_);
    // Any further excess comes from a lowered limit, and goes in steps of its own.
    const int64_t excess = std::min(added, size() - max_rows.value_or(size()));
    if (excess > 0) Evict(stream, recency_->Oldest(excess, excess, 0));
  }
  reservation.added.clear();
  Cancel(reservation);
  CountBytes();
}

void Table::Erase(Stream& stream, std::span<const int64_t> keys) {
  NotifyObservers(stream, keys);
  // Finding them first brings their slots into cache in a batch.
  constexpr size_t kBatch = 512;
  int64_t found[kBatch];
  for (size_t first = 0; first < keys.size(); first += kBatch) {
    const auto batch = keys.subspan(first, std::min(kBatch, keys.size() - first));
    index_.Find(batch, {found, batch.size()});
    for (const int64_t key : batch) {
      if (const int64_t entry = index_.Erase(key); entry != 0) arena_.Give(AddressIn(entry));
      if (recency_) recency_->Forget(key);
      admission_.Forget(key);
    }
  }
  counters_.size = index_.size();
  if (arena_.IsWasteful()) upkeep_time_ = 0;
}

void Table::Evict(Stream& stream, std::span<const int64_t> keys) {
  Erase(stream, keys);
  counters_.evictions += std::ssize(keys);
}

absl::StatusOr<Table::Alteration> Table::PrepareAlter(TableSpec spec, Order order) const {
  RETURN_IF_ERROR(spec.Check());
  RETURN_IF_ERROR(CheckShare(spec.retention));
  std::shared_ptr<Recency> recency = spec.retention.evicts() ? recency_ : nullptr;
  if (spec.retention.evicts() && !recency) {
    ASSIGN_OR_RETURN(recency, FirstRecency(order));
  }
  return Alteration{std::make_shared<const TableSpec>(std::move(spec)), std::move(recency)};
}

void Table::Alter(Alteration& alteration) {
  if (alteration.spec->retention.admit_after == 1) admission_ = {};
  {
    const absl::MutexLock lock(&spec_lock_);
    std::swap(alteration.spec, spec_);
    defaults_ = spec_->defaults;
  }
  std::swap(alteration.recency, recency_);
  tag_ = NewTag();
  upkeep_time_ = 0;
  CountBytes();
}

absl::Status Table::Alter(TableSpec spec, Order order) {
  ASSIGN_OR_RETURN(Alteration alteration, PrepareAlter(std::move(spec), order));
  Alter(alteration);
  return absl::OkStatus();
}

absl::Status Table::SizeIndex(int64_t room) {
  index_ = {};
  return index_.Reserve(room, resources_.host_memory);
}

absl::Status Table::Fill(std::span<const int64_t> keys, const Tensor& records,
                         std::span<const uint16_t> coarse_times) {
  RETURN_IF_ERROR(CheckKeys({"keys", keyed() ? size() : 0}, keys));
  ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, device_.Lease());
  ASSIGN_OR_RETURN(const Records source, ImportRecords(*stream, records));
  ASSIGN_OR_RETURN(Reservation reservation, Reserve(*stream, keys, Start::kBlank));
  RETURN_IF_ERROR(stream->Copy({source.list, reservation.records.list, layout_.record_bytes}));
  for (size_t i = 0; i < std::min(coarse_times.size(), reservation.added.size()); ++i) {
    int64_t& entry = reservation.added[i].value;
    entry = RowEntry(AddressIn(entry), coarse_times[i]);
  }
  const int64_t before = size();
  const std::vector<KeyIndex::Entry> added(reservation.added.begin(), reservation.added.end());
  Publish(*stream, reservation);
  if (keyed() && size() != before + std::ssize(keys)) {
    std::set<int64_t> fresh;
    for (const KeyIndex::Entry& entry : added) fresh.insert(entry.key);
    // Clients look for "the row of key", to tell where it is in their source.
    for (const int64_t key : keys) {
      if (fresh.erase(key) == 0) return Invalid("the row of key ", key, " is repeated");
    }
    return Invalid("the table cannot hold all of rows ", before, " to ", before + keys.size());
  }
  return stream->Finish();
}

absl::Status Table::Fill(int64_t first, const Tensor& records) {
  if (keyed() || first < 0 || first > size() - records.dim(0)) {
    return Invalid("the table has no ", records.dim(0), " rows from ", first, " on");
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, device_.Lease());
  ASSIGN_OR_RETURN(const Records run,
                   ImportRecords(*stream, records.Reshaped({1, records.size()})));
  RETURN_IF_ERROR(stream->Copy({run.list, RunAt(first), records.bytes()}));
  return stream->Finish();
}

absl::Status Table::Restore(TableState state, Bookkeeping bookkeeping, int64_t max_count) {
  const auto is_valid = [=](int64_t count) { return count >= 0 && count <= max_count; };
  if (!is_valid(state.step) || !is_valid(state.clock) ||
      !is_valid(bookkeeping.recency.newest_stamp())) {
    return Invalid("a step or a time is not in [0, ", max_count, "]");
  }
  counters_.step = state.step;
  StartClock(state.clock);
  admission_ = std::move(bookkeeping.admission);
  if (bookkeeping.recency.stamps().size() > 0) {
    recency_ = std::make_shared<Recency>(std::move(bookkeeping.recency));
    recency_->Sort();
  }
  return Alter(std::move(state.spec));
}

}  // namespace sparseops
