// Which server holds a key. Data directories and other clients depend on it, so it must never
// change.
//
// As unsigned numbers, the keys fall into runs of N. Each run is dealt out one key to a shard,
// starting at a shard that a hash of the run picks. So keys with a pattern spread evenly, and a
// fixed table's share is dense: its row r is the shard's key of run r.
#pragma once

#include <cstdint>
#include <string>

#include "kernels/base/hash.h"

namespace sparseops {

// The shard of the run's first key. `shards` is below 2^32.
inline uint64_t FirstShardOfRun(uint64_t run, uint64_t shards) {
  return (Mix(run) >> 32) * shards >> 32;
}

inline int64_t ShardOf(int64_t key, int64_t shards) {
  const auto bits = static_cast<uint64_t>(key);
  const auto count = static_cast<uint64_t>(shards);
  const uint64_t shard = FirstShardOfRun(bits / count, count) + bits % count;
  return static_cast<int64_t>(shard < count ? shard : shard - count);
}

// A server's share of the keys.
struct Shard {
  int64_t index = 0;
  int64_t count = 1;

  bool whole() const { return count == 1; }
  bool Owns(int64_t key) const { return ShardOf(key, count) == index; }

  // Of a fixed table.
  int64_t RowOf(int64_t key) const { return whole() ? key : key / count; }
  int64_t KeyAt(int64_t row) const {
    const int64_t place = index - static_cast<int64_t>(FirstShardOfRun(row, count));
    return row * count + (place < 0 ? place + count : place);
  }
  // How many of the keys 0 to `rows` - 1 it holds.
  int64_t RowsOf(int64_t rows) const {
    const int64_t last_run = rows / count;
    const int64_t place = (index + count - static_cast<int64_t>(FirstShardOfRun(last_run, count)));
    return last_run + (place % count < rows % count ? 1 : 0);
  }

  // Its part of a limit. The parts add up to `total`.
  int64_t PartOf(int64_t total) const { return total / count + (index < total % count ? 1 : 0); }

  bool operator==(const Shard&) const = default;
};

// Such as "1/3".
inline std::string ToString(const Shard& shard) {
  return std::to_string(shard.index) + "/" + std::to_string(shard.count);
}

}  // namespace sparseops
