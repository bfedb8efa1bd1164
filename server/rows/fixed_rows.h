#pragma once

#include "server/rows/row_store.h"

namespace sparseops {

// The store of a table with a fixed number of rows. One block of memory holds a record for each of
// this shard's keys, in the order of the keys. RowStore describes its threading and lifetime.
class FixedRows final : public RowStore {
 public:
  // `rows` is the size of the whole table. Every byte of the records starts as zero.
  static absl::StatusOr<std::unique_ptr<RowStore>> Create(Device& device, int64_t record_bytes,
                                                          Shard shard, int64_t rows);

  int64_t size() const override { return shard_.RowsOf(rows_); }
  int64_t bytes() const override { return size() * record_bytes_; }
  absl::Status CheckKeys(IndexName name, std::span<const int64_t> keys,
                         std::optional<int64_t> except) const override;
  absl::StatusOr<Records> Find(IndexName name, std::span<const int64_t> keys) const override;
  absl::StatusOr<NewKeys> Reserve(RowReservation& reservation, int64_t time) override;
  FixedRows* fixed() override { return this; }

  // Lists `count` consecutive records of this shard, starting with number `first`.
  RowList Slice(int64_t first, int64_t count) const {
    return RowList::Consecutive(layout().Shifted(first * record_bytes_), count);
  }

 private:
  FixedRows(Device& device, int64_t record_bytes, Shard shard, int64_t rows)
      : RowStore(device, record_bytes, shard), rows_(rows) {}

  Strided layout() const { return Strided::Over(memory_.get(), record_bytes_); }

  const int64_t rows_;
  Memory memory_;
};

}  // namespace sparseops
