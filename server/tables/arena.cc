#include "server/tables/arena.h"

#include <algorithm>

namespace sparseops {

absl::Status RecordArena::Reserve(int64_t count) {
  count -= std::ssize(free_);
  for (const Unused& unused : unused_) count -= unused.records;
  if (count <= 0) return absl::OkStatus();

  // Chunks grow with the table, up to a size that wastes little of the budget.
  const int64_t usual = std::clamp<int64_t>(bytes_ / 2, 64 << 10, 64 << 20) / record_bytes_;
  int64_t records = std::max(count, usual);
  absl::StatusOr<Memory> chunk = device_.AllocateRows(records * record_bytes_);
  if (!chunk.ok() && records > count) {
    records = count;
    chunk = device_.AllocateRows(records * record_bytes_);
  }
  RETURN_IF_ERROR(chunk.status());
  unused_.push_back({reinterpret_cast<int64_t>(chunk->get()), records});
  chunks_.push_back(*std::move(chunk));
  bytes_ += records * record_bytes_;
  return absl::OkStatus();
}

int64_t RecordArena::Take() {
  if (!free_.empty()) {
    const int64_t address = free_.back();
    free_.pop_back();
    return address;
  }
  Unused& unused = unused_.front();
  const int64_t address = std::exchange(unused.address, unused.address + record_bytes_);
  if (--unused.records == 0) unused_.erase(unused_.begin());
  return address;
}

}  // namespace sparseops
