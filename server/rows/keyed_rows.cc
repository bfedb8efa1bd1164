#include "server/rows/keyed_rows.h"

#include <algorithm>
#include <bit>
#include <mutex>

#include "common/api/checks.h"
#include "kernels/base/work_scope.h"

namespace sparseops {
namespace {

// Rounds a table's clock to a 16-bit float. Times that differ by a thousandth keep their order.
uint16_t CoarseTime(int64_t clock) {
  const int shift = std::max<int>(std::bit_width<uint64_t>(clock), 11) - 11;
  return static_cast<uint16_t>((shift << 10) + (clock >> shift));
}

// Turns the keys' index values into addresses. Returns new index entries for the keys whose coarse
// time is not `now`.
Buffer<KeyIndex::Entry> Renew(std::span<const int64_t> keys, std::span<int64_t> values,
                              uint16_t now) {
  Buffer<KeyIndex::Entry> renewed(keys.size());
  size_t count = 0;
  for (size_t i = 0; i < keys.size(); ++i) {
    const int64_t old = std::exchange(values[i], KeyedRows::AddressIn(values[i]));
    renewed[count] = {keys[i], KeyedRows::WithCoarseTime(old, now)};
    count += (old != 0) & (KeyedRows::CoarseTimeIn(old) != now);
  }
  renewed.resize(count);
  return renewed;
}

}  // namespace

absl::StatusOr<Records> KeyedRows::Find(IndexName name, std::span<const int64_t> keys) const {
  RETURN_IF_ERROR(api::CheckKeys({.shard = shard_}, name, keys));
  Records found;
  found.addresses.resize(keys.size());
  found.list = RowList::At(found.addresses);
  found.missing = index_.Find(keys, found.addresses);
  for (int64_t& value : found.addresses) value = AddressIn(value);
  return found;
}

absl::StatusOr<NewKeys> KeyedRows::Reserve(RowReservation& reservation, int64_t time) {
  const uint16_t now = CoarseTime(time);
  Records& records = reservation.records;
  records.addresses.resize(reservation.keys.size());
  records.list = RowList::At(records.addresses);
  records.missing = index_.Find(reservation.keys, records.addresses);
  reservation.renewed = Renew(reservation.keys, records.addresses, now);
  NewKeys fresh;
  if (records.missing > 0) RETURN_IF_ERROR(TakeRecords(reservation, now, fresh));
  reservation.added_positions = index_.Locate(reservation.added);
  reservation.renewed_positions = index_.Locate(reservation.renewed);
  return fresh;
}

absl::Status KeyedRows::TakeRecords(RowReservation& reservation, uint16_t now, NewKeys& fresh) {
  Records& records = reservation.records;
  RETURN_IF_ERROR(WorkScope::Check());
  // The lists are allocated first, so that no refusal comes between taking a record and noting it.
  for (auto* list : {&fresh.keys, &fresh.positions, &fresh.addresses}) {
    list->reserve(records.missing);
  }
  reservation.added.reserve(records.missing);
  RETURN_IF_ERROR(Grow(records.missing));
  RETURN_IF_ERROR(WorkScope::Check());
  for (int64_t i = 0; i < std::ssize(reservation.keys); ++i) {
    if (records.addresses[i] != 0) continue;
    records.addresses[i] = arena_.Take();
    fresh.keys.push_back(reservation.keys[i]);
    fresh.positions.push_back(i);
    fresh.addresses.push_back(records.addresses[i]);
    reservation.added.push_back({reservation.keys[i], WithCoarseTime(records.addresses[i], now)});
  }
  return absl::OkStatus();
}

void KeyedRows::Publish(RowReservation& reservation) {
  index_.Assign(reservation.renewed, reservation.renewed_positions);
  index_.Assign(reservation.added, reservation.added_positions);
  reservation.added.clear();
}

void KeyedRows::Release(const RowReservation& reservation) {
  for (const KeyIndex::Entry& entry : reservation.added) arena_.Give(AddressIn(entry.value));
  for (const int64_t value : reservation.discarded) arena_.Give(AddressIn(value));
}

// The old index is freed with the argument, which is after the lock has been released.
void KeyedRows::ReplaceIndex(KeyIndex index) {
  const std::lock_guard lock(mutex());
  std::swap(index_, index);
}

absl::Status KeyedRows::Grow(int64_t more) {
  if (index_.HasCapacityFor(more)) return arena_.Reserve(more);
  ASSIGN_OR_RETURN(KeyIndex larger, index_.WithCapacityFor(more, host_memory_));
  RETURN_IF_ERROR(arena_.Reserve(more));
  ReplaceIndex(std::move(larger));
  return absl::OkStatus();
}

absl::Status KeyedRows::ResetIndex(int64_t capacity) {
  index_ = {};
  return index_.Reserve(capacity, host_memory_);
}

void KeyedRows::Erase(std::span<const int64_t> keys) {
  // Finding a batch of keys first brings their part of the index into the cache.
  constexpr size_t kBatch = 512;
  int64_t found[kBatch];
  for (size_t first = 0; first < keys.size(); first += kBatch) {
    const auto batch = keys.subspan(first, std::min(kBatch, keys.size() - first));
    index_.Find(batch, {found, batch.size()});
    for (const int64_t key : batch) {
      if (const int64_t value = index_.Erase(key); value != 0) arena_.Give(AddressIn(value));
    }
  }
}

absl::Status KeyedRows::MoveRecords(Stream& stream, int64_t part, int64_t parts) {
  Buffer<KeyIndex::Entry> entries = index_.Entries(part, parts);
  std::erase_if(entries,
                [&](const auto& entry) { return !arena_.IsRetired(AddressIn(entry.value)); });
  RETURN_IF_ERROR(arena_.Reserve(std::ssize(entries)));
  Buffer<int64_t> from;
  Buffer<int64_t> to;
  for (auto& [key, value] : entries) {
    from.push_back(AddressIn(value));
    to.push_back(arena_.Take());
    value = WithCoarseTime(to.back(), CoarseTimeIn(value));
  }
  absl::Status status = stream.Copy({RowList::At(from), RowList::At(to), record_bytes_});
  status.Update(stream.Finish());
  if (!status.ok()) {
    for (const int64_t address : to) arena_.Give(address);
    return status;
  }
  const Buffer<size_t> positions = index_.Locate(entries);
  const std::lock_guard lock(mutex());
  index_.Assign(entries, positions);
  return absl::OkStatus();
}

void KeyedRows::FinishShrink() {
  arena_.FreeRetired();
  if (size() >= index_.capacity() / 2) return;
  absl::StatusOr<KeyIndex> smaller = index_.WithCapacityFor(0, host_memory_);
  if (smaller.ok()) ReplaceIndex(*std::move(smaller));
}

}  // namespace sparseops
