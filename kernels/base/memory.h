// Long-lived memory, and the budget that it is counted against.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "kernels/base/status.h"

namespace sparseops {

// A block that is freed, and returned to its budget, when the last copy is destroyed.
using Memory = std::shared_ptr<void>;

// Keeps a count of bytes under a limit. Bytes are either reserved, as for a table, or lent to calls
// in flight, which soon give them back. Thread-safe. It must outlive what is reserved from it.
class MemoryBudget {
 public:
  // `flag` is what an error tells the user to raise.
  MemoryBudget(int64_t limit, std::string flag) : limit_(limit), flag_(std::move(flag)) {}

  // A refusal is retryable if the bytes would fit once all that is lent has come back.
  absl::Status Reserve(int64_t bytes);
  void Release(int64_t bytes) { used_ -= bytes; }

  // Returns false, and lends nothing, if the bytes do not fit.
  bool Lend(int64_t bytes);
  void TakeBack(int64_t bytes);
  // Whether `status` is a refusal that would come again for as long as `bytes` stay lent. A call
  // gains nothing from a retry if its own loan is what stands in its way.
  static bool WouldRefuseAgain(const absl::Status& status, int64_t bytes);

  // This includes what is lent.
  int64_t used() const { return used_; }
  int64_t lent() const { return lent_; }
  int64_t limit() const { return limit_; }

 private:
  const int64_t limit_;
  const std::string flag_;
  std::atomic<int64_t> used_ = 0;
  std::atomic<int64_t> lent_ = 0;
};

// Maps zeroed host memory straight from the system, in huge pages where they are offered.
absl::StatusOr<Memory> MapPages(int64_t bytes, MemoryBudget& budget);

}  // namespace sparseops
