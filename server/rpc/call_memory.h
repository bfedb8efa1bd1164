// The part of --memory-limit that calls in flight take.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>

#include "kernels/core/memory.h"

namespace sparseops {

// How --memory-limit is divided.
struct MemoryShares {
  explicit MemoryShares(int64_t limit);

  int64_t limit;
  int64_t process;  // for the program itself, and what the allocator keeps
  int64_t calls;    // which tables can never take, so that lookups and drops always work
  int64_t tables;   // calls may borrow what tables leave of it
};

// Thread-safe.
class CallMemory {
 public:
  // What one call holds, until this is destroyed. For one thread at a time.
  class Charge {
   public:
    explicit Charge(CallMemory& memory) : memory_(memory) {}
    Charge(const Charge&) = delete;
    ~Charge() { ShrinkTo(0); }

    // From now on it leaves some room to small reads and to drops.
    void set_bulk(bool bulk) { bulk_ = bulk; }
    // Whether the charge is for a request that still lies in the transport's buffers.
    void set_buffered(bool buffered);
    // The error is momentary if other calls are in the way.
    absl::Status GrowTo(int64_t bytes);
    void ShrinkTo(int64_t bytes);

    int64_t bytes() const { return bytes_; }
    // What `budget` would get back if all other calls ended.
    int64_t BorrowedByOthers(const MemoryBudget& budget) const;

   private:
    void Set(int64_t bytes, bool buffered);

    CallMemory& memory_;
    int64_t bytes_ = 0;
    bool bulk_ = false;
    bool buffered_ = true;
  };

  struct Usage {
    int64_t calls;
    int64_t tables;
  };

  // `tables` has the limit `shares.tables`. A request of unknown size can be charged only once it
  // has arrived, so `limit_buffers` is kept told how much the transport may hold.
  CallMemory(const MemoryShares& shares, MemoryBudget& tables,
             std::function<void(int64_t)> limit_buffers);

  const MemoryShares& shares() const { return shares_; }
  Usage usage() const;

 private:
  int64_t OwnShare(bool bulk) const { return bulk ? shares_.calls / 4 * 3 : shares_.calls; }
  int64_t TablesBytes() const { return tables_.used() - borrowed_; }
  void FitBuffers();

  const MemoryShares shares_;
  MemoryBudget& tables_;
  const std::function<void(int64_t)> limit_buffers_;
  // Recursive, as a refusal by `tables_` asks what others have borrowed.
  mutable std::recursive_mutex mutex_;
  int64_t used_ = 0;
  int64_t borrowed_ = 0;
  int64_t unbuffered_ = 0;
  int64_t buffer_limit_ = INT64_MAX;
};

}  // namespace sparseops
