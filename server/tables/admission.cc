#include "server/tables/admission.h"

namespace sparseops {

absl::Status Admission::ReserveGenerations(std::span<const int64_t> capacities,
                                           MemoryBudget& budget) {
  for (size_t i = 0; i < std::min(capacities.size(), generations_.size()); ++i) {
    RETURN_IF_ERROR(generations_[i]->Reserve(capacities[i], budget));
  }
  return absl::OkStatus();
}

absl::Status Admission::Add(std::span<const Candidate> candidates, MemoryBudget& budget) {
  for (const auto& [key, count, generation] : candidates) {
    if (count < 1 || count > INT32_MAX || generation < 0 || generation > 1) {
      return Invalid("candidate ", key, " has count ", count, " and generation ", generation);
    }
    Forget(key);
    KeyIndex& index = *generations_[generation];
    RETURN_IF_ERROR(index.Reserve(1, budget));
    const KeyIndex::Entry entry = {key, count};
    index.Assign({&entry, 1});
  }
  return absl::OkStatus();
}

Buffer<int64_t> Admission::Counts(std::span<const int64_t> keys) const {
  Buffer<int64_t> counts(keys.size());
  Buffer<int64_t> old_counts(keys.size());
  generations_[0]->Find(keys, counts);
  generations_[1]->Find(keys, old_counts);
  // A key is in at most one generation.
  for (size_t i = 0; i < keys.size(); ++i) counts[i] += old_counts[i];
  return counts;
}

void Admission::SetCounts(std::span<const KeyIndex::Entry> counts, int64_t capacity) {
  auto& [young, old] = generations_;
  for (const KeyIndex::Entry& entry : counts) old->Erase(entry.key);
  young->Assign(counts);
  if (young->size() >= capacity) old = std::exchange(young, std::make_shared<KeyIndex>());
}

}  // namespace sparseops
