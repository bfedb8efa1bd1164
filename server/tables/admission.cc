#include "server/tables/admission.h"

namespace sparseops {

absl::StatusOr<Admission> Admission::From(std::span<const Candidate> candidates,
                                          MemoryBudget& budget) {
  Admission admission;
  for (const auto& [key, count, generation] : candidates) {
    if (count < 1 || count > INT32_MAX || generation < 0 || generation > 1) {
      return Invalid("candidate ", key, " has count ", count, " and generation ", generation);
    }
    admission.Forget(key);
    KeyIndex& index = admission.generations_[generation];
    RETURN_IF_ERROR(index.Reserve(1, budget));
    const KeyIndex::Entry entry = {key, count};
    index.Assign({&entry, 1});
  }
  return admission;
}

Buffer<Admission::Candidate> Admission::List() const {
  Buffer<Candidate> candidates;
  for (const int64_t generation : {0, 1}) {
    for (const auto& [key, count] : generations_[generation].Entries()) {
      candidates.push_back({key, count, generation});
    }
  }
  return candidates;
}

Buffer<int64_t> Admission::Counts(std::span<const int64_t> keys) const {
  Buffer<int64_t> counts(keys.size());
  Buffer<int64_t> old_counts(keys.size());
  generations_[0].Find(keys, counts);
  generations_[1].Find(keys, old_counts);
  for (size_t i = 0; i < keys.size(); ++i) counts[i] += old_counts[i];  // a key is in only one
  return counts;
}

void Admission::Record(std::span<const KeyIndex::Entry> counts, int64_t capacity) {
  auto& [young, old] = generations_;
  for (const KeyIndex::Entry& entry : counts) old.Erase(entry.key);
  young.Assign(counts);
  if (young.size() >= capacity) old = std::exchange(young, {});
}

}  // namespace sparseops
