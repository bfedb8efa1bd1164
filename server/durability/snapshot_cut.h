#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "kernels/base/hash_map.h"
#include "server/durability/format.h"

namespace sparseops {

// Reads a table as it was at one moment, part by part, while changes go on. Snapshots use it. A
// record that is about to change is copied and handed out ahead of its turn. So unlike a TableCut,
// which keeps the order of the keys, it needs little memory and none from the tables' budget, and a
// full server can take a snapshot during training.
//
// It is for one thread, takes the table's writer lock as needed, and keeps the table alive.
class SnapshotCut final : private TableObserver {
 public:
  // It adds the memory that it holds to `held_bytes`, which outlives it.
  SnapshotCut(TablePtr table, std::atomic<int64_t>& held_bytes);
  ~SnapshotCut() override;

  // Describes the table at the moment of the cut.
  const stored::TableHeader& header() const { return header_; }

  struct Block {
    int64_t first = 0;  // Without keys, the records are consecutive ones from this number on.
    Buffer<int64_t> keys;
    Buffer<int64_t> stamps;
    Buffer<uint16_t> coarse_times;
    Tensor records;
    Buffer<Admission::Candidate> candidates;
  };
  bool done() const { return next_part_ == parts_; }
  absl::StatusOr<std::vector<Block>> Next();

 private:
  void BeforeChange(const WriteAccess& access, Stream& stream,
                    std::span<const int64_t> keys) override;

  // Marks a key as handed out. Returns false if it had been handed out before.
  bool TakeEarly(int64_t key);
  absl::Status ReadPart(const WriteAccess& access, Stream& stream, int64_t part);
  // Queues a copy of the record of each key that has one.
  absl::Status Queue(const WriteAccess& access, Stream& stream, std::span<const int64_t> keys);
  // Brings its share of `held_bytes_` up to date.
  void Recount();

  const TablePtr table_;
  std::atomic<int64_t>& held_bytes_;
  stored::TableHeader header_;
  std::vector<int64_t> candidate_capacities_;  // The header points into this.
  std::shared_ptr<const Recency> recency_;
  int64_t rows_per_part_;
  int64_t parts_;

  // The table's writer lock guards the rest.
  const KeyIndex* index_ = nullptr;     // It is null for a fixed table.
  std::optional<IndexCut> candidates_;  // It is empty once all have been read.
  int64_t next_part_ = 0;
  // What has been handed out ahead of its turn: a fixed table's rows, or for each part of a keyed
  // table its keys.
  std::vector<bool> early_rows_;
  std::vector<HashSet<int64_t>> early_keys_;
  std::vector<Block> queued_;
  int64_t early_key_count_ = 0;
  int64_t queued_bytes_ = 0;
  int64_t held_ = 0;  // This is its share of `held_bytes_`.
  absl::Status failure_;
};

}  // namespace sparseops
