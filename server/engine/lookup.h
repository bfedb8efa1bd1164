#pragma once

#include "kernels/ops/op.h"
#include "server/engine/batch.h"

namespace sparseops {

// Keys that have been looked up. They are added to the tables' counters only once it is known that
// the call will not start again.
class LookupCounts {
 public:
  void Reserve(size_t features) { counts_.reserve(counts_.size() + features); }
  void Add(const Table& table, const Records& records) {
    counts_.push_back({&table.counters(), records.list.size(), records.missing});
  }
  void Publish() const;

 private:
  struct Count {
    TableCounters* counters;
    int64_t lookups;
    int64_t misses;
  };
  std::vector<Count> counts_;
};

// Validates a lookup and pools its rows. `tables` has the table of each feature, and the caller
// holds a lock on them. The outputs are on the GPU if all the tables are, and on the host
// otherwise.
absl::StatusOr<Tensors> PoolBatch(const LookupRequest& request, std::span<const TablePtr> tables,
                                  const Streams& streams, OutputBudget& budget);
// The same, for a call that has more to do.
absl::StatusOr<Tensors> PoolBatch(const LookupRequest& request, std::span<const TablePtr> tables,
                                  const Streams& streams, OutputBudget& budget,
                                  LookupCounts& counts);

}  // namespace sparseops
