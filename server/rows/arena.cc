#include "server/rows/arena.h"

#include <algorithm>
#include <bit>

namespace sparseops {

int64_t RecordArena::available() const {
  int64_t count = std::ssize(free_);
  for (const Unused& unused : unused_) count += unused.records;
  return count;
}

absl::Status RecordArena::Reserve(int64_t count) {
  static constexpr int64_t kHugePage = 2 << 20;
  static constexpr int64_t kMaxChunk = 64 << 20;
  // Chunks grow with the table, but stay a small part of it. Their sizes are powers of two, because
  // a partial huge page would be made of small pages, which are slower to access.
  const auto chunk_for = [](int64_t total) {
    const int64_t share = std::min(total / 2, std::max(total / 8, kHugePage));
    return std::clamp<int64_t>(std::bit_floor<uint64_t>(share), 4 << 10, kMaxChunk);
  };
  count -= available();
  const int64_t usual = chunk_for(bytes_);
  const int64_t largest = std::max(chunk_for(bytes_ + count * record_bytes_), kHugePage);
  std::vector<Chunk> added;
  for (; count > 0; count -= added.back().bytes / record_bytes_) {
    const int64_t needed = std::min(count * record_bytes_, largest);
    int64_t bytes = std::max(needed, usual);
    absl::StatusOr<Memory> memory = device_.AllocateRows(bytes);
    if (!memory.ok() && bytes > needed) memory = device_.AllocateRows(bytes = needed);
    if (!memory.ok()) return memory.status();
    added.push_back({*std::move(memory), bytes});
  }
  for (Chunk& chunk : added) {
    unused_.push_back({chunk.start(), chunk.bytes / record_bytes_});
    bytes_ += chunk.bytes;
    chunks_.push_back(std::move(chunk));
  }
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

int64_t RecordArena::largest_chunk_bytes() const {
  return chunks_.empty() ? 0 : std::ranges::max(chunks_, {}, &Chunk::bytes).bytes;
}

bool RecordArena::IsWasteful() const {
  constexpr int64_t kMinBytes = 1 << 20;
  const int64_t wasted = std::ssize(free_) * record_bytes_;
  return !retired_.empty() || (wasted >= kMinBytes && wasted > bytes_ / 4);
}

bool RecordArena::Retire() {
  if (!retired_.empty()) return true;  // An earlier attempt did not finish.
  int64_t spare = available();
  for (auto chunk = chunks_.end(); chunk != chunks_.begin();) {
    const int64_t records = (--chunk)->bytes / record_bytes_;
    if (records > spare) continue;
    spare -= records;
    retired_.push_back(std::move(*chunk));
    chunk = chunks_.erase(chunk);
  }
  std::ranges::sort(retired_, {}, &Chunk::start);
  std::erase_if(free_, [this](int64_t address) { return IsRetired(address); });
  std::erase_if(unused_, [this](const Unused& unused) { return IsRetired(unused.address); });
  return !retired_.empty();
}

bool RecordArena::IsRetired(int64_t address) const {
  const auto next = std::ranges::upper_bound(retired_, address, {}, &Chunk::start);
  return next != retired_.begin() && address < next[-1].start() + next[-1].bytes;
}

void RecordArena::FreeRetired() {
  for (const Chunk& chunk : std::exchange(retired_, {})) bytes_ -= chunk.bytes;
  free_.shrink_to_fit();
}

}  // namespace sparseops
