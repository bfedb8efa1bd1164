// The part of --memory-limit that calls in flight take.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>

#include "kernels/base/memory.h"
#include "kernels/base/memory_meter.h"

namespace sparseops {

// How --memory-limit is divided.
struct MemoryShares {
  static constexpr int64_t kLeastLimit = 64 << 20;

  explicit MemoryShares(int64_t limit);

  int64_t limit;
  int64_t process;  // for the program itself, and what the allocator keeps
  int64_t calls;    // which tables can never take, so that lookups and drops always work
  int64_t tables;   // calls may borrow what tables leave of it
};

// Thread-safe.
class CallMemory {
 public:
  static constexpr int64_t kCallBytes = 32 << 10;  // what gRPC and we keep for any call

  // What one call holds, until this is destroyed. For one thread at a time.
  //
  // GrowTo and ShrinkTo set what it has been admitted with. Half of that is for its message as
  // gRPC holds it, and the other half pays for the first bytes that its meter counts.
  class Charge final : public MemoryMeter::Account {
   public:
    explicit Charge(CallMemory& memory) : memory_(memory) {}
    Charge(const Charge&) = delete;
    ~Charge() { ShrinkTo(0); }

    // From now on it leaves some room to small reads and to drops.
    void set_bulk(bool bulk) { bulk_ = bulk; }
    // Whether the charge is for a request that still lies in the transport's buffers.
    void set_buffered(bool buffered);
    // The error is retryable if other calls are in the way.
    absl::Status GrowTo(int64_t bytes);
    void ShrinkTo(int64_t bytes);

    absl::Status Ask(int64_t bytes) override;
    void Take(int64_t bytes) override;
    void Close(int64_t bytes) override;

    // What `budget` would get back if all other calls ended.
    int64_t BorrowedByOthers(const MemoryBudget& budget) const;

   private:
    enum class If : uint8_t { kThereIsRoom, kAlways };

    absl::Status Resize(int64_t admitted, int64_t metered, If condition);
    absl::Status Borrow(int64_t bytes);
    void Set(int64_t bytes, int64_t for_request);

    CallMemory& memory_;
    int64_t admitted_ = 0;
    int64_t metered_ = 0;
    int64_t bytes_ = 0;        // for both
    int64_t for_request_ = 0;  // the part of that for a request in the transport's buffers
    bool bulk_ = false;
    bool buffered_ = true;
  };

  struct Usage {
    int64_t calls;
    int64_t tables;
  };

  // `tables` has the limit `shares.tables`. A request of unknown size can be charged only once it
  // has arrived, so `limit_buffers` is kept told how much the transport may hold. `trim_pollers` is
  // called when the allocator keeps too much that has been freed.
  CallMemory(const MemoryShares& shares, MemoryBudget& tables,
             std::function<void(int64_t)> limit_buffers, std::function<void()> trim_pollers);

  const MemoryShares& shares() const { return shares_; }
  Usage usage() const;
  // Has the allocator give back free memory, if much more is resident than is counted. Charges see
  // to that themselves, so this is for memory that was freed without ever being charged.
  void Trim() const;

 private:
  int64_t OwnShare(bool bulk) const { return bulk ? shares_.calls / 4 * 3 : shares_.calls; }
  int64_t TablesBytes() const { return tables_.used() - borrowed_; }
  void FitBuffers();
  // How far the memory of calls may rise or fall between two looks at the resident memory.
  int64_t TrimStep() const { return shares_.process / 8; }
  bool IsTimeToLook(int64_t more);
  void TrimAbove(int64_t counted) const;

  const MemoryShares shares_;
  MemoryBudget& tables_;
  const std::function<void(int64_t)> limit_buffers_;
  const std::function<void()> trim_pollers_;
  // Recursive, as a refusal by `tables_` asks what others have borrowed.
  mutable std::recursive_mutex mutex_;
  int64_t used_ = 0;
  int64_t borrowed_ = 0;
  int64_t for_requests_ = 0;
  int64_t used_at_look_ = 0;
  int64_t turnover_ = 0;  // since then
  int64_t buffer_limit_ = INT64_MAX;
};

}  // namespace sparseops
