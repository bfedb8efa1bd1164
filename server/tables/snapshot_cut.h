#pragma once

#include <atomic>
#include <vector>

#include "kernels/base/hash_map.h"
#include "server/tables/table.h"

namespace sparseops {

// A table as it was at one moment, read part by part while changes go on. A record that is about to
// change is copied and handed out ahead of its turn. So unlike a TableCut, which keeps the order of
// the keys, it needs little memory and none of the budget: a full server can take a snapshot under
// training.
class SnapshotCut final : private Table::Observer {
 public:
  // It adds the memory that it holds to `held_bytes`, which outlives it.
  SnapshotCut(TablePtr table, std::atomic<int64_t>& held_bytes);
  ~SnapshotCut() override;

  struct Summary {
    TableState state;
    int64_t sequence;
    int64_t size;
    int64_t index_room;
    int64_t evictions;
    int64_t candidates;
    std::vector<int64_t> candidate_rooms;
  };
  const Summary& summary() const { return summary_; }

  struct Block {
    int64_t first = 0;  // without keys, they count up from this
    Buffer<int64_t> keys;
    Buffer<int64_t> stamps;
    Buffer<uint16_t> coarse_times;
    Tensor records;
    Buffer<Admission::Candidate> candidates;
  };
  bool done() const { return next_part_ == parts_; }
  absl::StatusOr<std::vector<Block>> Next();

 private:
  void BeforeChange(Stream& stream, std::span<const int64_t> keys) override;
  void GiveUp(const absl::Status& /*reason*/) override {}

  // Whether the key was still to be read, which it no longer is.
  bool TakeEarly(int64_t key);
  void ReadCandidates();
  absl::Status ReadPart(Stream& stream, int64_t part);
  absl::Status Queue(Stream& stream, Buffer<int64_t> keys);
  void Hold(int64_t bytes);

  const TablePtr table_;
  std::atomic<int64_t>& held_bytes_;
  Summary summary_;
  std::shared_ptr<const Recency> recency_;
  int64_t rows_per_part_;
  int64_t parts_;

  // The table's writer lock guards the rest.
  std::optional<IndexCut> candidates_;  // until all have been read
  int64_t next_part_ = 0;
  std::vector<bool> early_rows_;              // of a fixed table
  std::vector<HashSet<int64_t>> early_keys_;  // of each part of a keyed one
  std::vector<Block> queued_;
  int64_t queued_bytes_ = 0;
  int64_t held_ = 0;
  absl::Status failure_;
};

}  // namespace sparseops
