// Which rows of a keyed table are due to go, and giving their memory back.
#include <algorithm>

#include "server/rows/row_entry.h"
#include "server/tables/table.h"

namespace sparseops {
namespace {

// Few enough that neither a writer nor a lookup waits long for them.
constexpr int64_t kKeysPerPart = 4096;

int64_t Nanoseconds(double seconds) { return static_cast<int64_t>(seconds * 1e9); }

}  // namespace

Buffer<int64_t> Table::DueForEviction(int64_t limit) {
  if (!recency_) return {};
  const Retention retention = spec()->retention;
  const int64_t expired = retention.ttl ? Clock() - Nanoseconds(*retention.ttl) : 0;
  return recency_->Oldest(size() - MaxRows().value_or(size()), limit, expired);
}

bool Table::TakeDueUpkeep() {
  const int64_t time = upkeep_time_;
  if (time == INT64_MAX || read_only_ || time > Clock()) return false;
  upkeep_time_ = INT64_MAX;
  return true;
}

void Table::PlanUpkeep(int64_t at_the_latest) {
  const std::lock_guard writer(writer_lock_);
  const int64_t now = Clock();
  int64_t time = now + std::min(at_the_latest, INT64_MAX - now);
  if (const std::optional<double> ttl = spec()->retention.ttl) {
    time = std::min(time, recency_->oldest_stamp().value_or(now) + Nanoseconds(*ttl));
  }
  upkeep_time_ = std::min<int64_t>(upkeep_time_, time);
}

Buffer<KeyIndex::Entry> Table::CoarseTimes(int64_t part, int64_t parts) const {
  Buffer<KeyIndex::Entry> entries = index_.Entries(part, parts);
  for (KeyIndex::Entry& entry : entries) entry.value = CoarseTimeIn(entry.value);
  return entries;
}

// For a ttl, every row counts as changed now, since its time is known only roughly.
absl::StatusOr<std::shared_ptr<Recency>> Table::FirstRecency(Order order) const {
  auto recency = std::make_shared<Recency>();
  RETURN_IF_ERROR(recency->Reserve(size(), host_memory()));
  const int64_t parts = size() / kKeysPerPart + 1;
  for (int64_t part = 0; part < parts; ++part) {
    Buffer<int64_t> keys;
    Buffer<int64_t> ranks;
    for (const auto& [key, time] : CoarseTimes(part, parts)) {
      keys.push_back(key);
      // Ties go by a hash, as low keys are often the frequent ones.
      ranks.push_back(order == Order::kByKey ? 0
                                             : time << 32 | static_cast<int64_t>(Mix(key) >> 32));
    }
    RETURN_IF_ERROR(recency->Load(keys, ranks, host_memory()));
  }
  recency->Sort(change_time_);
  return recency;
}

int64_t Table::AffordableMaxRows() {
  const std::lock_guard writer(writer_lock_);
  const int64_t free = host_memory().limit() - host_memory().used();
  const bool on_host = device_.name() == "cpu";
  const int64_t freeable = on_host ? arena_.bytes() - 2 * arena_.largest_chunk_bytes() : 0;
  const int64_t per_row = Recency::kBytesPerKey + (on_host ? layout_.record_bytes : 0);
  return std::max<int64_t>(free + freeable, 0) / per_row;
}

absl::Status Table::MoveRetiredRecords(int64_t part, int64_t parts) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, device_.Lease());
  const std::lock_guard writer(writer_lock_);
  Buffer<KeyIndex::Entry> entries = index_.Entries(part, parts);
  std::erase_if(entries,
                [&](const auto& entry) { return !arena_.IsRetired(AddressIn(entry.value)); });
  RETURN_IF_ERROR(arena_.Reserve(std::ssize(entries)));
  Buffer<int64_t> from;
  Buffer<int64_t> to;
  for (auto& [key, entry] : entries) {
    from.push_back(AddressIn(entry));
    to.push_back(arena_.Take());
    entry = RowEntry(to.back(), CoarseTimeIn(entry));
  }
  absl::Status status = stream->Copy({RowList::At(from), RowList::At(to), layout_.record_bytes});
  status.Update(stream->Finish());
  if (!status.ok()) {
    for (const int64_t address : to) arena_.Give(address);
    return status;
  }
  const Buffer<size_t> slots = index_.Locate(entries);
  const std::lock_guard rows(rows_lock_);
  index_.Assign(entries, slots);
  return absl::OkStatus();
}

absl::Status Table::Shrink(bool any_case) {
  const absl::MutexLock shrinking(&shrink_lock_);
  int64_t parts = 0;
  {
    const std::lock_guard writer(writer_lock_);
    if (!(any_case || arena_.IsWasteful()) || !arena_.Retire()) return absl::OkStatus();
    parts = index_.room() / kKeysPerPart + 1;
  }
  for (int64_t part = 0; part < parts; ++part) RETURN_IF_ERROR(MoveRetiredRecords(part, parts));

  const std::lock_guard writer(writer_lock_);
  arena_.FreeRetired();
  if (size() < index_.room() / 2) {
    absl::StatusOr<KeyIndex> smaller = index_.WithRoomFor(0, host_memory());
    const std::lock_guard rows(rows_lock_);  // released before the old index is freed
    if (smaller.ok()) std::swap(index_, *smaller);
  }
  CountBytes();
  return absl::OkStatus();
}

}  // namespace sparseops
