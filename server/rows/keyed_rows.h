#pragma once

#include "server/rows/arena.h"
#include "server/rows/row_store.h"

namespace sparseops {

// The store of a table that takes any key. Its records come from an arena on the device, and an
// index on the host maps each key to its record. RowStore describes its threading and lifetime.
//
// A value in the index holds the address of the record in its low 48 bits. The other 16 hold the
// row's "coarse time", which says roughly when it last changed. A table therefore knows which rows
// are old even before it is given a max_rows, and this takes no extra memory.
class KeyedRows final : public RowStore {
 public:
  // The index is counted against `host_memory`, which outlives the store.
  KeyedRows(Device& device, int64_t record_bytes, Shard shard, MemoryBudget& host_memory)
      : RowStore(record_bytes, shard), host_memory_(host_memory), arena_(device, record_bytes) {}

  int64_t size() const override { return index_.size(); }
  int64_t bytes() const override { return index_.bytes() + arena_.bytes(); }
  absl::StatusOr<Records> Find(IndexName name, std::span<const int64_t> keys) const override;
  void Prefetch(std::span<const int64_t> keys) const override { index_.Prefetch(keys); }
  absl::StatusOr<NewKeys> Reserve(RowReservation& reservation, int64_t time) override;
  void Publish(RowReservation& reservation) override;
  void Release(const RowReservation& reservation) override;
  KeyedRows* keyed() override { return this; }

  const KeyIndex& index() const { return index_; }
  const RecordArena& arena() const { return arena_; }

  // These take an index value apart, and give it another coarse time.
  static int64_t AddressIn(int64_t value) { return value & ((int64_t{1} << kAddressBits) - 1); }
  static uint16_t CoarseTimeIn(int64_t value) {
    return static_cast<uint64_t>(value) >> kAddressBits;
  }
  static int64_t WithCoarseTime(int64_t value, uint16_t time) {
    return static_cast<int64_t>(uint64_t{time} << kAddressBits) | AddressIn(value);
  }

  // Takes the memory for `more` keys.
  absl::Status Grow(int64_t more);
  // Gives a store that has no keys and no readers an index of this KeyIndex::capacity.
  absl::Status ResetIndex(int64_t capacity);
  // Removes those of the keys that it has. The caller holds mutex() exclusively.
  void Erase(std::span<const int64_t> keys);

  // Giving memory back takes three steps, and other changes may come between any two calls.
  // BeginShrink returns whether there are chunks to free. MoveRecords then takes the records out of
  // those chunks, for one of `parts` shares of the keys at a time. FinishShrink frees the chunks.
  bool BeginShrink() { return arena_.Retire(); }
  absl::Status MoveRecords(Stream& stream, int64_t part, int64_t parts);
  void FinishShrink();

 private:
  static constexpr int kAddressBits = 48;

  absl::Status TakeRecords(RowReservation& reservation, uint16_t now, NewKeys& fresh);
  void ReplaceIndex(KeyIndex index);

  MemoryBudget& host_memory_;
  KeyIndex index_;
  RecordArena arena_;
};

}  // namespace sparseops
