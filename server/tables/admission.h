#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/base/buffer.h"
#include "server/tables/index_cut.h"

namespace sparseops {

// Counts how often updates have named the keys that have no row yet. Only writers use it.
//
// The counts are exact, so no key is admitted early. Memory is bounded by keeping two generations:
// when the young one is full the old one is forgotten, and its keys count from 0 again.
class Admission {
 public:
  // A key, its count, and its generation: 0 is young, 1 old.
  using Candidate = IndexCut::Entry;

  // For loading. `rooms` has a KeyIndex::room for each generation, or none.
  absl::Status Size(std::span<const int64_t> rooms, MemoryBudget& budget);
  absl::Status Add(std::span<const Candidate> candidates, MemoryBudget& budget);

  IndexCut::Indexes generations() const { return {generations_[0], generations_[1]}; }
  int64_t bytes() const { return generations_[0]->bytes() + generations_[1]->bytes(); }

  Buffer<int64_t> Counts(std::span<const int64_t> keys) const;

  // Makes room to record `count` keys.
  absl::Status Reserve(int64_t count, MemoryBudget& budget) {
    return generations_[0]->Reserve(count, budget);
  }
  // Sets the counts of distinct keys. A generation is full at `capacity` keys.
  void Record(std::span<const KeyIndex::Entry> counts, int64_t capacity);
  void Forget(int64_t key) {
    for (const auto& generation : generations_) generation->Erase(key);
  }

 private:
  // A cut may hold on to one that has been forgotten.
  std::array<std::shared_ptr<KeyIndex>, 2> generations_ = {std::make_shared<KeyIndex>(),
                                                           std::make_shared<KeyIndex>()};
};

}  // namespace sparseops
