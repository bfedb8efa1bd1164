#pragma once

#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "kernels/base/hash_map.h"
#include "kernels/base/memory.h"

namespace sparseops {

// Sums up the request ids that no longer fit in the ledger. It cannot say what they changed, only
// that they must not be applied again. It is not thread-safe; the ledger's mutex guards it.
//
// For the ids that our clients make, it keeps the highest count of each process. Any other id is
// turned into a number, and it keeps runs of consecutive numbers. So "batch-1" to "batch-1000000"
// take the memory of one id.
class ForgottenIds {
 public:
  // Snapshots store the bytes of these two structs, so their layout must not change.
  struct Process {
    uint64_t process;
    int64_t count;
    int64_t time;
  };
  struct Run {
    uint64_t first;
    uint64_t last;
  };

  // All that it holds, for a snapshot.
  struct Contents {
    std::vector<Process> processes;
    // Processes are dropped too, in the end. Any id up to this time counts as forgotten.
    int64_t time = -1;
    std::vector<Run> runs;
  };

  // Ids that differ only in their last decimal number get numbers that differ by as much.
  static uint64_t NumberOf(std::string_view id);

  // Runs are counted against `budget`, which outlives it.
  ForgottenIds(size_t max_processes, MemoryBudget& budget)
      : max_processes_(max_processes), budget_(budget) {}
  ForgottenIds(const ForgottenIds&) = delete;
  ~ForgottenIds() { budget_.Release(charged_); }

  bool Contains(const Process& id) const;
  bool Contains(uint64_t number) const;

  // Counts the runs against the budget. Fails once there is no memory for more of them.
  absl::Status Reserve();
  void Add(const Process& id);
  void Add(Run run);

  Contents Copy() const;
  void Add(const Contents& contents);

 private:
  const size_t max_processes_;
  MemoryBudget& budget_;
  int64_t charged_ = 0;
  HashMap<uint64_t, Process> processes_;
  int64_t time_ = -1;
  absl::btree_map<uint64_t, uint64_t> runs_;  // This maps each run's first number to its last.
};

}  // namespace sparseops
