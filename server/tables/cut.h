#pragma once

#include <memory>
#include <span>

#include "kernels/core/hash_map.h"
#include "server/tables/table.h"

namespace sparseops {

// A table as it was at one moment, read in the order of its keys while changes go on. It holds a
// list of the keys, and a copy of each record that changes before it has been read. If memory for
// those runs out, it is the cut that fails, never the change.
class TableCut final : private Table::Observer {
 public:
  enum class Content : uint8_t { kKeys, kEverything };

  // The caller holds the table's writer lock, but not for any later call, nor for the destructor.
  static absl::StatusOr<std::unique_ptr<TableCut>> Take(const TablePtr& table, Content content);
  ~TableCut() override;

  const Table& table() const { return *table_; }
  const TableState& state() const { return state_; }
  int64_t size() const { return size_; }
  bool has_stamps() const { return has_stamps_; }

  struct Block {
    Buffer<int64_t> keys;
    Buffer<int64_t> stamps;
    Tensor records;  // uint8, on the host
  };
  // The next rows: at most `count`, and none at the end.
  absl::StatusOr<Block> Read(int64_t count);

 private:
  TableCut(TablePtr table, Content content) : table_(std::move(table)), content_(content) {}

  void BeforeChange(Stream& stream, std::span<const int64_t> keys) override;
  void GiveUp(const absl::Status& reason) override;
  bool IsUnread(int64_t key) const;
  absl::Status Save(Stream& stream, std::span<const int64_t> keys);

  const TablePtr table_;
  const Content content_;
  TableState state_;
  int64_t size_ = 0;
  bool has_stamps_ = false;

  // The table's writer lock guards the rest.
  Buffer<KeyIndex::Entry> entries_;  // a keyed table's keys and stamps; the first Read sorts them
  bool sorted_ = false;
  int64_t position_ = 0;
  HashMap<int64_t, const std::byte*> saved_;
  Tensors saved_records_;
  int64_t charged_ = 0;
  absl::Status failure_;
};

}  // namespace sparseops
