#pragma once

#include "kernels/ops/op.h"
#include "server/engine/batch.h"

namespace sparseops {

// Counts the keys that one call has looked up. A call may start again on another thread, so it adds
// the counts to the tables' counters only at its end, by Publish. The tables outlive it.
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

// Validates a lookup and pools its rows. `tables` has the table of each feature. The outputs are on
// the GPU if all the tables are, and on the host otherwise.
absl::StatusOr<Tensors> PoolBatch(const ReadAccess& access, const api::LookupRequest& request,
                                  std::span<const TablePtr> tables, const Streams& streams,
                                  OutputBudget& budget, LookupCounts& counts);

}  // namespace sparseops
