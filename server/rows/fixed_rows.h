#pragma once

#include "server/rows/row_store.h"

namespace sparseops {

// The store of a table with a fixed number of rows. One block of memory holds a record for each of
// this shard's keys, in the order of the keys. RowStore describes its threading and lifetime.
class FixedRows final : public RowStore {
 public:
  // `rows` is the size of the whole table. `memory` has the capacity for this shard's records.
  FixedRows(Memory memory, int64_t record_bytes, Shard shard, int64_t rows)
      : RowStore(record_bytes, shard), rows_(rows), memory_(std::move(memory)) {}

  int64_t size() const override { return shard_.RowsOf(rows_); }
  int64_t bytes() const override { return size() * record_bytes_; }
  absl::StatusOr<Records> Find(IndexName name, std::span<const int64_t> keys) const override;
  absl::StatusOr<NewKeys> Reserve(RowReservation& reservation, int64_t time) override;
  FixedRows* fixed() override { return this; }

  // Lists `count` consecutive records of this shard, starting with number `first`.
  RowList Slice(int64_t first, int64_t count) const {
    return RowList::Consecutive(layout().Shifted(first * record_bytes_), count);
  }

 private:
  Strided layout() const { return Strided::Over(memory_.get(), record_bytes_); }

  const int64_t rows_;
  const Memory memory_;
};

}  // namespace sparseops
