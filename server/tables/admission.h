#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/base/buffer.h"
#include "server/tables/index_cut.h"

namespace sparseops {

// Counts how often updates have named each key that has no row yet, for the admit_after rule. Such
// a key is a "candidate". It belongs to a table, whose writer lock guards it.
//
// The counts are exact, so no key is admitted early. Two generations bound the memory: when the
// young one is full the old one is forgotten, and its keys count from 0 again.
class Admission {
 public:
  // A key, its count, and its generation, which is 0 for the young one and 1 for the old one.
  using Candidate = IndexCut::Entry;

  // These two restore stored candidates. `capacities` has a KeyIndex::capacity for each generation,
  // or is empty.
  absl::Status ReserveGenerations(std::span<const int64_t> capacities, MemoryBudget& budget);
  absl::Status Add(std::span<const Candidate> candidates, MemoryBudget& budget);

  IndexCut::Indexes generations() const { return {generations_[0], generations_[1]}; }
  int64_t bytes() const { return generations_[0]->bytes() + generations_[1]->bytes(); }

  // Returns the count of each key, which is 0 for one that is not a candidate.
  Buffer<int64_t> Counts(std::span<const int64_t> keys) const;

  // Takes the memory to set `count` more counts.
  absl::Status Reserve(int64_t count, MemoryBudget& budget) {
    return generations_[0]->Reserve(count, budget);
  }
  // Sets the counts of distinct keys. A generation is full at `capacity` keys.
  void SetCounts(std::span<const KeyIndex::Entry> counts, int64_t capacity);
  void Forget(int64_t key) {
    for (const auto& generation : generations_) generation->Erase(key);
  }

 private:
  // They are shared because a cut may still be reading a generation that has been forgotten.
  std::array<std::shared_ptr<KeyIndex>, 2> generations_ = {std::make_shared<KeyIndex>(),
                                                           std::make_shared<KeyIndex>()};
};

}  // namespace sparseops
