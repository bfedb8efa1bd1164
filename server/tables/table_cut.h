#pragma once

#include <span>

#include "kernels/base/hash_map.h"
#include "server/tables/table.h"

namespace sparseops {

// Reads a table as it was at one moment, in the order of its keys, while changes go on. Exports use
// it. It keeps a copy of each record that changes before it has been read. If the memory for those
// copies runs out, the cut fails, and never the change.
//
// It is for one thread, and keeps its table alive.
class TableCut final : private TableObserver {
 public:
  enum class Content : uint8_t { kKeys, kEverything };

  // The caller must not hold the table's writer lock during any later call, or the destructor.
  TableCut(const WriteAccess& access, TablePtr table, Content content);
  ~TableCut() override;

  const Table& table() const { return *table_; }
  const TableState& state() const { return state_; }
  int64_t size() const { return size_; }
  int64_t candidates() const { return candidates_.size(); }
  bool has_stamps() const { return has_stamps_; }

  struct Block {
    Buffer<int64_t> keys;
    Buffer<int64_t> stamps;
    Tensor records;  // It is on the host, and has the bytes of one record in each row.
  };
  // These return the next keys or candidates: at most `count`, and none at the end.
  absl::StatusOr<Block> Read(int64_t count);
  absl::StatusOr<Buffer<Admission::Candidate>> ReadCandidates(int64_t count);

 private:
  IndexCut::Indexes KeysOf(const WriteAccess& access) const;
  IndexCut CutOf(IndexCut::Indexes indexes) const;
  void BeforeChange(const WriteAccess& access, Stream& stream,
                    std::span<const int64_t> keys) override;
  void GiveUp(const absl::Status& reason) override;
  void Fail(const absl::Status& reason);
  absl::Status Save(const WriteAccess& access, Stream& stream, std::span<const int64_t> keys);

  const TablePtr table_;
  const Content content_;
  const TableState state_;
  const int64_t size_;
  const bool has_stamps_;

  // The table's writer lock guards the rest.
  IndexCut keys_;  // These are a keyed table's keys, with their stamps if it has any.
  IndexCut candidates_;
  int64_t position_ = 0;  // This is a fixed table's next row.
  HashMap<int64_t, const std::byte*> saved_;
  Tensors saved_records_;
  int64_t saved_bytes_ = 0;
  int64_t charged_ = 0;
  absl::Status failure_;
};

}  // namespace sparseops
