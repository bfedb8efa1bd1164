// Assigns keys to shards. Data directories and clients in other languages depend on this
// assignment, so it must never change.
//
// With N shards, the keys, read as unsigned numbers, form runs of N consecutive keys. Each shard
// gets one key of each run, in rotation, starting at a shard that a hash of the run picks. Keys
// with a pattern therefore spread evenly. A shard's part of a fixed table is also dense: its row r
// holds its key from run r.
#pragma once

#include <cstdint>
#include <string>

#include "kernels/base/hash.h"

namespace sparseops {

// Returns the shard that holds the first key of a run. `shards` must be below 2^32.
inline uint64_t FirstShardOfRun(uint64_t run, uint64_t shards) {
  return (Mix(run) >> 32) * shards >> 32;
}

inline int64_t ShardOf(int64_t key, int64_t shards) {
  const auto bits = static_cast<uint64_t>(key);
  const auto count = static_cast<uint64_t>(shards);
  const uint64_t shard = FirstShardOfRun(bits / count, count) + bits % count;
  return static_cast<int64_t>(shard < count ? shard : shard - count);
}

// Identifies one server's share of the keys: shard `index` of `count`.
struct Shard {
  int64_t index = 0;
  int64_t count = 1;

  bool whole() const { return count == 1; }
  bool Owns(int64_t key) const { return ShardOf(key, count) == index; }

  // These two convert between a key of a fixed table and its row on this shard.
  int64_t RowOf(int64_t key) const { return whole() ? key : key / count; }
  int64_t KeyAt(int64_t row) const {
    const int64_t place = index - static_cast<int64_t>(FirstShardOfRun(row, count));
    return row * count + (place < 0 ? place + count : place);
  }
  // Returns how many of the keys in [0, rows) this shard holds.
  int64_t RowsOf(int64_t rows) const {
    const int64_t last_run = rows / count;
    const int64_t place = (index + count - static_cast<int64_t>(FirstShardOfRun(last_run, count)));
    return last_run + (place % count < rows % count ? 1 : 0);
  }

  // Returns this shard's part of a limit. The parts of all the shards add up to `total`.
  int64_t PartOf(int64_t total) const { return total / count + (index < total % count ? 1 : 0); }

  bool operator==(const Shard&) const = default;
};

// Returns text such as "1/3".
inline std::string ToString(const Shard& shard) {
  return std::to_string(shard.index) + "/" + std::to_string(shard.count);
}

}  // namespace sparseops
