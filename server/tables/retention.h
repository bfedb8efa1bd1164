#pragma once

#include <memory>
#include <optional>
#include <span>

#include "server/rows/row_store.h"
#include "server/tables/admission.h"
#include "server/tables/recency.h"

namespace sparseops {

// All that one change has reserved in a table.
struct TableReservation : RowReservation {
  // The keys that are not admitted yet, with their new counts, in the order of `keys`.
  std::vector<KeyIndex::Entry> waiting;
};

// Applies a table's Retention settings: it decides which new keys are admitted, and which rows are
// evicted. It belongs to a table, whose writer lock guards it.
class RetentionPolicy {
 public:
  // How a table that begins to evict orders the rows that it already has. Format version 1 ordered
  // them by key, and replay must do the same.
  enum class Order : uint8_t { kByAge, kByKey };

  // At first every key is admitted and kept. `memory` outlives the policy.
  RetentionPolicy(Shard shard, MemoryBudget& memory) : shard_(shard), memory_(memory) {}

  // Does the part of a change of settings that may fail, and returns the recency that they need.
  // `rows` is null for a table without keys.
  absl::StatusOr<std::shared_ptr<Recency>> Prepare(const Retention& settings, const KeyedRows* rows,
                                                   Order order, int64_t now) const;
  // Puts new settings in force. It leaves the old recency in the place of the prepared one.
  void Set(const Retention& settings, std::shared_ptr<Recency>& recency);

  Admission& admission() { return admission_; }
  std::shared_ptr<const Recency> recency() const { return recency_; }
  int64_t bytes() const;

  // A change passes these three in order. Reserve takes the memory for `keys` distinct keys.
  absl::Status Reserve(int64_t keys);
  // Withholds the new keys that updates have not yet named often enough. `occurrences` has a bag
  // for each of the reservation's keys, whose length is how often this update names it.
  absl::Status Admit(const NewKeys& fresh, Bags occurrences, TableReservation& reservation);
  // Notes that the keys changed at `now`. Returns the keys that must be evicted to make way for the
  // new ones, in a table that had `size` rows before.
  Buffer<int64_t> Publish(const TableReservation& reservation, int64_t size, int64_t now);

  // Forgets keys that are deleted or evicted.
  void Forget(std::span<const int64_t> keys);
  // Returns up to `limit` keys that have outlived the ttl, or that exceed max_rows.
  Buffer<int64_t> DueForEviction(int64_t size, int64_t now, int64_t limit);
  // Returns a time before which no row outlives the ttl, or INT64_MAX if there is no ttl.
  int64_t NextExpiry(int64_t now) const;

 private:
  // Returns this shard's part of max_rows.
  std::optional<int64_t> MaxRows() const;

  const Shard shard_;
  MemoryBudget& memory_;
  Retention settings_;
  std::shared_ptr<Recency> recency_;  // It is null unless the settings evict.
  Admission admission_;
};

}  // namespace sparseops
