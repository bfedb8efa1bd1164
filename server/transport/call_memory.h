// The part of --memory-limit that calls in flight take.
#pragma once

#include <cstdint>
#include <functional>

#include "absl/synchronization/mutex.h"
#include "kernels/base/memory.h"
#include "kernels/base/memory_meter.h"

namespace sparseops {

// How --memory-limit is divided.
struct MemoryShares {
  static constexpr int64_t kLeastLimit = 64 << 20;

  explicit MemoryShares(int64_t limit);

  int64_t limit;
  int64_t process;  // for the program itself, and what the allocator keeps
  int64_t calls;    // tables can never take this, so that lookups and drops always work
  int64_t tables;   // calls may borrow what tables leave of this
};

// Accounts for the memory of all calls. They use their own share first, and then borrow from the
// tables' budget. Thread-safe. It must outlive its charges.
class CallMemory {
 public:
  static constexpr int64_t kCallBytes = 32 << 10;  // what gRPC and the server keep for any call

  // The memory of one call, which is given back when this is destroyed. One thread at a time may
  // use it.
  //
  // The transport reserves memory for a message with GrowTo and ShrinkTo. Half of that reservation
  // covers the message as gRPC holds it. The other half covers the first bytes that the handler
  // allocates, which a MemoryMeter reports through the Account interface.
  class Charge final : public MemoryMeter::Account {
   public:
    explicit Charge(CallMemory& memory) : memory_(memory) {}
    Charge(const Charge&) = delete;
    ~Charge() { ShrinkTo(0); }

    // A bulk call, such as an update or a large read, must leave a quarter of the calls' share free
    // for small reads and drops.
    void set_bulk(bool bulk) { bulk_ = bulk; }
    // Says whether the reservation is for a request, which lies in gRPC's receive buffers.
    void set_buffered(bool buffered);
    // The error is retryable if the call would fit without the other calls.
    absl::Status GrowTo(int64_t bytes);
    void ShrinkTo(int64_t bytes);

    absl::Status Ask(int64_t bytes) override;
    void Take(int64_t bytes) override;
    void Close(int64_t bytes) override;

    // What this call would have to borrow from the tables even if it were the only call.
    int64_t least_loan() const { return bytes_ - memory_.OwnShare(bulk_); }

   private:
    absl::Status Resize(int64_t reserved, int64_t metered, bool may_refuse);

    CallMemory& memory_;
    int64_t reserved_ = 0;
    int64_t metered_ = 0;
    int64_t bytes_ = 0;           // the total that those two come to
    int64_t buffered_bytes_ = 0;  // the part of it that is reserved for a request
    bool bulk_ = false;
    bool buffered_ = true;
  };

  struct Usage {
    int64_t calls;
    int64_t tables;
  };

  // `tables` has the limit `shares.tables`, and must outlive this. A request of unknown size can be
  // charged only once it has arrived, so `limit_buffers` is told how much gRPC may buffer whenever
  // that changes. `trim_pollers` is called when the allocator keeps too much freed memory.
  CallMemory(const MemoryShares& shares, MemoryBudget& tables,
             std::function<void(int64_t)> limit_buffers, std::function<void()> trim_pollers);

  const MemoryShares& shares() const { return shares_; }
  Usage usage() const;
  // Has the allocator give back free memory, if much more is resident than is counted. Charges do
  // that themselves, so this is for memory that was freed without ever being charged.
  void Trim() const;

 private:
  int64_t OwnShare(bool bulk) const { return bulk ? shares_.calls / 4 * 3 : shares_.calls; }
  int64_t TableBytes() const { return tables_.used() - tables_.lent(); }
  // How far the memory of calls may rise or fall between two checks of the resident memory.
  int64_t TrimStep() const { return shares_.process / 8; }

  // Borrows from the tables whatever is missing for a call to grow from `held` to `wanted` bytes.
  absl::Status Borrow(int64_t held, int64_t wanted, bool bulk)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Adds to the totals, repays what need no longer be borrowed, and updates gRPC's limit.
  void Add(int64_t bytes, int64_t buffered_bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void UpdateBufferLimit() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Whether the resident memory should be checked, now that a charge has changed by `difference`.
  bool IsTrimDue(int64_t difference) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void TrimAbove(int64_t counted) const;

  const MemoryShares shares_;
  MemoryBudget& tables_;
  const std::function<void(int64_t)> limit_buffers_;
  const std::function<void()> trim_pollers_;
  mutable absl::Mutex mutex_;  // also held for each loan from `tables_`
  int64_t used_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t buffered_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t buffer_limit_ ABSL_GUARDED_BY(mutex_) = INT64_MAX;
  // `used_` at the last check of the resident memory, and the sum of all rises and falls since.
  int64_t used_at_check_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t turnover_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace sparseops
