#include "server/tables/retention.h"

#include <algorithm>

#include "common/api/checks.h"
#include "kernels/base/memory_meter.h"
#include "server/rows/keyed_rows.h"

namespace sparseops {
namespace {

// A generation of candidates holds this many keys, or max_rows if that is more.
constexpr int64_t kMinCandidates = 1 << 20;
// In a table that evicts, Publish lists the keys that it keeps and those that it evicts.
constexpr int64_t kPublishBytesPerKey = 32;

int64_t Nanoseconds(double seconds) { return static_cast<int64_t>(seconds * 1e9); }

// Adds the keys of an index to `recency`, with stamps that only say in which order they come.
absl::Status RankKeys(const KeyIndex& index, RetentionPolicy::Order order, Recency& recency,
                      MemoryBudget& memory) {
  constexpr int64_t kKeysAtATime = 4096;
  RETURN_IF_ERROR(recency.Reserve(index.size(), memory));
  const int64_t parts = index.size() / kKeysAtATime + 1;
  for (int64_t part = 0; part < parts; ++part) {
    Buffer<int64_t> keys;
    Buffer<int64_t> ranks;
    for (const auto& [key, value] : index.Entries(part, parts)) {
      // A hash breaks ties, because low keys are often the frequent ones.
      const uint64_t age = uint64_t{KeyedRows::CoarseTimeIn(value)} << 32 | Mix(key) >> 32;
      keys.push_back(key);
      ranks.push_back(order == RetentionPolicy::Order::kByKey ? 0 : static_cast<int64_t>(age));
    }
    RETURN_IF_ERROR(recency.Add(keys, ranks, memory));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<Recency>> RetentionPolicy::Prepare(const Retention& settings,
                                                                  const KeyedRows* rows,
                                                                  Order order, int64_t now) const {
  if (settings.max_rows && *settings.max_rows < shard_.count) {
    return Invalid("max_rows = ", *settings.max_rows, " is the total of ", shard_.count,
                   " shards, so it must be at least that");
  }
  if (!settings.evicts()) return nullptr;
  if (recency_) return recency_;
  // For the ttl, every row counts as changed now, since its real time is known only roughly.
  auto recency = std::make_shared<Recency>();
  if (rows != nullptr) RETURN_IF_ERROR(RankKeys(rows->index(), order, *recency, memory_));
  recency->Sort(now);
  return recency;
}

void RetentionPolicy::Set(const Retention& settings, std::shared_ptr<Recency>& recency) {
  settings_ = settings;
  std::swap(recency, recency_);
  if (settings.admit_after == 1) admission_ = {};
}

int64_t RetentionPolicy::bytes() const {
  return admission_.bytes() + (recency_ ? recency_->bytes() : 0);
}

std::optional<int64_t> RetentionPolicy::MaxRows() const {
  return settings_.max_rows ? std::optional(shard_.PartOf(*settings_.max_rows)) : std::nullopt;
}

absl::Status RetentionPolicy::Reserve(int64_t keys) {
  if (!recency_) return absl::OkStatus();
  // A shard must not refuse, since the other shards may be applying their parts of the change. It
  // evicts instead, and its client has checked the total.
  if (shard_.whole()) RETURN_IF_ERROR(api::CheckMaxRows(keys, MaxRows().value_or(keys)));
  RETURN_IF_ERROR(MemoryMeter::SetAside(kPublishBytesPerKey * keys));
  return recency_->Reserve(keys, memory_);
}

absl::Status RetentionPolicy::Admit(const NewKeys& fresh, Bags occurrences,
                                    TableReservation& reservation) {
  if (settings_.admit_after == 1) return absl::OkStatus();
  const Buffer<int64_t> counts = admission_.Counts(fresh.keys);
  // The lists are allocated first, so that a refusal cannot leave a record in two of them.
  reservation.waiting.reserve(counts.size());
  reservation.discarded.reserve(counts.size());
  size_t admitted = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    const int64_t count = counts[i] + occurrences.length(fresh.positions[i]);
    if (count >= settings_.admit_after) {
      reservation.added[admitted] = reservation.added[i];
      reservation.added_positions[admitted++] = reservation.added_positions[i];
    } else {
      reservation.waiting.push_back({fresh.keys[i], count});
      reservation.discarded.push_back(reservation.added[i].value);
    }
  }
  reservation.added.resize(admitted);
  return admission_.Reserve(std::ssize(reservation.waiting), memory_);
}

Buffer<int64_t> RetentionPolicy::Publish(const TableReservation& reservation, int64_t size,
                                         int64_t now) {
  if (settings_.admit_after > 1) {
    for (const KeyIndex::Entry& entry : reservation.added) admission_.Forget(entry.key);
    admission_.SetCounts(reservation.waiting, std::max(MaxRows().value_or(0), kMinCandidates));
  }
  if (!recency_) return {};

  Buffer<int64_t> kept;
  kept.reserve(reservation.keys.size());
  auto waiting = reservation.waiting.begin();
  for (const int64_t key : reservation.keys) {
    if (waiting != reservation.waiting.end() && waiting->key == key) {
      ++waiting;
    } else {
      kept.push_back(key);
    }
  }
  recency_->Touch(kept, now);
  // Any further excess comes from a lowered limit, and is evicted separately in small steps.
  const int64_t added = std::ssize(reservation.added);
  const int64_t excess = std::min(added, size + added - MaxRows().value_or(size + added));
  return excess > 0 ? recency_->Oldest(excess, excess, 0) : Buffer<int64_t>();
}

void RetentionPolicy::Forget(std::span<const int64_t> keys) {
  for (const int64_t key : keys) {
    if (recency_) recency_->Forget(key);
    admission_.Forget(key);
  }
}

Buffer<int64_t> RetentionPolicy::DueForEviction(int64_t size, int64_t now, int64_t limit) {
  if (!recency_) return {};
  const int64_t expired = settings_.ttl ? now - Nanoseconds(*settings_.ttl) : 0;
  return recency_->Oldest(size - MaxRows().value_or(size), limit, expired);
}

int64_t RetentionPolicy::NextExpiry(int64_t now) const {
  if (!settings_.ttl) return INT64_MAX;
  return recency_->oldest_stamp().value_or(now) + Nanoseconds(*settings_.ttl);
}

}  // namespace sparseops
