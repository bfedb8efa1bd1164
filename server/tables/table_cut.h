#pragma once

#include <memory>
#include <span>

#include "kernels/base/hash_map.h"
#include "server/tables/table.h"

namespace sparseops {

// A table as it was at one moment, read in the order of its keys while changes go on. It holds a
// copy of each record that changes before it has been read. If memory for those runs out, it is the
// cut that fails, never the change.
class TableCut final : private Table::Observer {
 public:
  enum class Content : uint8_t { kKeys, kEverything };

  // The caller holds the table's writer lock, but not for any later call, nor for the destructor.
  TableCut(TablePtr table, Content content);
  ~TableCut() override;

  const Table& table() const { return *table_; }
  const TableState& state() const { return state_; }
  int64_t size() const { return size_; }
  int64_t candidates() const { return candidates_.size(); }
  bool has_stamps() const { return has_stamps_; }

  struct Block {
    Buffer<int64_t> keys;
    Buffer<int64_t> stamps;
    Tensor records;  // uint8, on the host
  };
  // These give the next entries: at most `count`, and none at the end.
  absl::StatusOr<Block> Read(int64_t count);
  absl::StatusOr<Buffer<Admission::Candidate>> ReadCandidates(int64_t count);

 private:
  IndexCut CutOf(IndexCut::Indexes indexes) const;
  void BeforeChange(Stream& stream, std::span<const int64_t> keys) override;
  void GiveUp(const absl::Status& reason) override;
  void Fail(const absl::Status& reason);
  absl::Status Save(Stream& stream, std::span<const int64_t> keys);

  const TablePtr table_;
  const Content content_;
  const TableState state_;
  const int64_t size_;
  const bool has_stamps_;

  // The table's writer lock guards the rest.
  IndexCut keys_;  // of a keyed table, with their stamps if it has any
  IndexCut candidates_;
  int64_t position_ = 0;  // of a fixed table
  HashMap<int64_t, const std::byte*> saved_;
  Tensors saved_records_;
  int64_t saved_bytes_ = 0;
  int64_t charged_ = 0;
  absl::Status failure_;
};

}  // namespace sparseops
