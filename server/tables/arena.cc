#include "server/tables/arena.h"

#include <algorithm>
#include <bit>

namespace sparseops {

absl::Status RecordArena::Reserve(int64_t count) {
  count -= std::ssize(free_);
  for (const Unused& unused : unused_) count -= unused.records;
  if (count <= 0) return absl::OkStatus();

  // Chunks grow with the table, up to a size that wastes little of the budget. Part of a huge page
  // would be small pages, which are slower to reach.
  const int64_t usual =
      std::clamp<int64_t>(std::bit_floor<uint64_t>(bytes_ / 2), 64 << 10, 64 << 20);
  const int64_t needed = count * record_bytes_;
  int64_t bytes = std::max(needed, usual);
  absl::StatusOr<Memory> chunk = device_.AllocateRows(bytes);
  if (!chunk.ok() && bytes > needed) chunk = device_.AllocateRows(bytes = needed);
  RETURN_IF_ERROR(chunk.status());
  unused_.push_back({reinterpret_cast<int64_t>(chunk->get()), bytes / record_bytes_});
  chunks_.push_back(*std::move(chunk));
  bytes_ += bytes;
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
