// Long-lived memory, and the budget that it is counted against.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "kernels/base/status.h"

namespace sparseops {

// Freed, and returned to its budget, with the last copy.
using Memory = std::shared_ptr<void>;

// Thread-safe. Must outlive what is reserved from it.
class MemoryBudget {
 public:
  // `flag` is what an error tells the user to raise.
  MemoryBudget(int64_t limit, std::string flag) : limit_(limit), flag_(std::move(flag)) {}

  absl::Status Reserve(int64_t bytes);
  void Release(int64_t bytes) { used_ -= bytes; }

  int64_t used() const { return used_; }
  int64_t limit() const { return limit_; }

 private:
  const int64_t limit_;
  const std::string flag_;
  std::atomic<int64_t> used_ = 0;
};

// Zeroed host memory straight from the system, in huge pages where they are offered.
absl::StatusOr<Memory> MapPages(int64_t bytes, MemoryBudget& budget);

}  // namespace sparseops
