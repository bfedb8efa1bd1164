#include "server/transport/call_memory.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <sstream>
#include <utility>

#include "kernels/base/descriptor.h"
#include "kernels/base/large_blocks.h"
#include "kernels/base/status.h"
#include "kernels/base/thread_pool.h"

namespace sparseops {
namespace {

// A call that allocates more than this becomes a bulk call.
constexpr int64_t kMaxSmallCallBytes = 1 << 20;
// About half of this goes on the program's code and on what it allocates at its start.
constexpr int64_t kLeastProcessBytes = 48 << 20;

// The process's resident memory, without mapped files and shared memory, or 0 if it is unknown.
int64_t ResidentBytes() {
  static const auto* const kFile = new Descriptor(open("/proc/self/statm", O_RDONLY | O_CLOEXEC));
  char text[128] = {};
  if (pread(kFile->get(), text, sizeof(text) - 1, 0) <= 0) return 0;
  int64_t size = 0;
  int64_t resident = 0;
  int64_t shared = 0;
  std::istringstream(text) >> size >> resident >> shared;
  return (resident - shared) * getpagesize();
}

}  // namespace

MemoryShares::MemoryShares(int64_t limit)
    : limit(limit),
      process(std::clamp(limit / 8, kLeastProcessBytes, int64_t{1} << 30)),
      calls(std::min(limit / 16, int64_t{1} << 30)),
      tables(limit - process - calls) {}

CallMemory::CallMemory(const MemoryShares& shares, MemoryBudget& tables,
                       std::function<void(int64_t)> limit_buffers,
                       std::function<void()> trim_pollers)
    : shares_(shares),
      tables_(tables),
      limit_buffers_(std::move(limit_buffers)),
      trim_pollers_(std::move(trim_pollers)) {
  ResidentBytes();  // opens its file while descriptors are plentiful
  LimitSpareBlocks(shares.process / 4);
  const absl::MutexLock lock(&mutex_);
  UpdateBufferLimit();
}

void CallMemory::Charge::set_buffered(bool buffered) {
  buffered_ = buffered;
  const int64_t before = std::exchange(buffered_bytes_, buffered ? reserved_ : 0);
  const absl::MutexLock lock(&memory_.mutex_);
  memory_.Add(0, buffered_bytes_ - before);
}

absl::Status CallMemory::Charge::GrowTo(int64_t bytes) {
  return Resize(std::max(bytes, reserved_), metered_, /*may_refuse=*/true);
}

void CallMemory::Charge::ShrinkTo(int64_t bytes) {
  Resize(std::min(bytes, reserved_), metered_, /*may_refuse=*/false).IgnoreError();
}

absl::Status CallMemory::Charge::Ask(int64_t bytes) {
  bulk_ |= bytes > kMaxSmallCallBytes;
  return Resize(reserved_, bytes, /*may_refuse=*/true);
}

void CallMemory::Charge::Take(int64_t bytes) {
  Resize(reserved_, bytes, /*may_refuse=*/false).IgnoreError();
}

// What the handler still holds is its reply, which the reservation covers from here on.
void CallMemory::Charge::Close(int64_t bytes) {
  Resize(std::max(reserved_, kCallBytes + bytes), 0, /*may_refuse=*/false).IgnoreError();
  // Another thread will free a large reply, and can give its pages back only after this.
  if (bytes > memory_.TrimStep()) ReturnIdleMemory();
}

absl::Status CallMemory::Charge::Resize(int64_t reserved, int64_t metered, bool may_refuse) {
  const int64_t bytes = std::max(reserved, reserved / 2 + metered);
  std::optional<int64_t> counted;  // set if a trim is due, which is done without the lock
  if (const int64_t more = bytes - bytes_; more != 0) {
    const absl::MutexLock lock(&memory_.mutex_);
    if (more > 0) {
      absl::Status status = memory_.Borrow(bytes_, bytes, bulk_);
      if (!status.ok() && may_refuse) return status;
    }
    const int64_t before = std::exchange(buffered_bytes_, buffered_ ? reserved : 0);
    memory_.Add(more, buffered_bytes_ - before);
    if (memory_.IsTrimDue(more)) {
      counted = memory_.TableBytes() + memory_.used_ - std::max<int64_t>(more, 0);
    }
  }
  reserved_ = reserved;
  metered_ = metered;
  bytes_ = bytes;
  if (counted) memory_.TrimAbove(*counted);
  return absl::OkStatus();
}

absl::Status CallMemory::Borrow(int64_t held, int64_t wanted, bool bulk) {
  const int64_t others = used_ - held;
  const int64_t missing = others + wanted - OwnShare(bulk) - tables_.lent();
  if (missing <= 0 || tables_.Lend(missing)) return absl::OkStatus();
  const int64_t capacity = OwnShare(bulk) + shares_.tables - TableBytes();
  const absl::Status status = absl::ResourceExhaustedError(
      Cat("the call needs at least ", wanted, " bytes, but other calls hold ", others, " of the ",
          capacity, " that tables leave of ", shares_.limit, " (--memory-limit)"));
  return wanted <= capacity ? Retryable(status) : status;
}

void CallMemory::Add(int64_t bytes, int64_t buffered_bytes) {
  used_ += bytes;
  buffered_bytes_ += buffered_bytes;
  const int64_t needed = std::max<int64_t>(used_ - OwnShare(/*bulk=*/true), 0);
  if (needed < tables_.lent()) tables_.TakeBack(tables_.lent() - needed);
  UpdateBufferLimit();
}

void CallMemory::UpdateBufferLimit() {
  constexpr int64_t kStep = 1 << 20;
  // Even when all else is taken, gRPC needs this much for connections and small calls.
  const int64_t least = shares_.process / 4;
  const int64_t free = std::max<int64_t>(shares_.calls + shares_.tables - TableBytes() - used_, 0);
  // Accepted requests have reserved twice their size, so they get a little over half of that. Those
  // still to come get a third of what is free, as the allocator takes up to twice as much again for
  // buffers that many threads fill and free.
  const int64_t limit = buffered_bytes_ / 16 * 9 + std::max(free / 3, least);
  if (std::abs(limit - buffer_limit_) < kStep) return;
  buffer_limit_ = limit;
  limit_buffers_(limit);
}

CallMemory::Usage CallMemory::usage() const {
  const absl::MutexLock lock(&mutex_);
  return {used_, TableBytes()};
}

// Calls of a steady size reuse each other's memory, so they seldom need a check.
bool CallMemory::IsTrimDue(int64_t difference) {
  constexpr int64_t kStepsOfTurnover = 32;
  turnover_ += std::abs(difference);
  if (std::abs(used_ - used_at_check_) < TrimStep() && turnover_ < kStepsOfTurnover * TrimStep()) {
    return false;
  }
  turnover_ = 0;
  used_at_check_ = used_;
  return true;
}

void CallMemory::Trim() const {
  const auto [calls, tables] = usage();
  TrimAbove(calls + tables);
}

void CallMemory::TrimAbove(int64_t counted) const {
  if (ResidentBytes() <= counted + shares_.process / 2) return;
  ReturnIdleMemory();
  trim_pollers_();
}

}  // namespace sparseops
