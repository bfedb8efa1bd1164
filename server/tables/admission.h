#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/core/buffer.h"
#include "server/tables/key_index.h"

namespace sparseops {

// Counts how often updates have named the keys that have no row yet. Only writers use it.
//
// The counts are exact, so no key is admitted early. Memory is bounded by keeping two generations:
// when the young one is full the old one is forgotten, and its keys count from 0 again.
class Admission {
 public:
  struct Candidate {
    int64_t key;
    int64_t count;
    int64_t generation;  // 0 is young, 1 old
  };

  static absl::StatusOr<Admission> From(std::span<const Candidate> candidates,
                                        MemoryBudget& budget);
  Buffer<Candidate> List() const;

  int64_t bytes() const { return generations_[0].bytes() + generations_[1].bytes(); }

  Buffer<int64_t> Counts(std::span<const int64_t> keys) const;

  // Makes room to record `count` keys.
  absl::Status Reserve(int64_t count, MemoryBudget& budget) {
    return generations_[0].Reserve(count, budget);
  }
  // Sets the counts of distinct keys. A generation is full at `capacity` keys.
  void Record(std::span<const KeyIndex::Entry> counts, int64_t capacity);
  void Forget(int64_t key) {
    for (KeyIndex& generation : generations_) generation.Erase(key);
  }

 private:
  std::array<KeyIndex, 2> generations_;
};

}  // namespace sparseops
