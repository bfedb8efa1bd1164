#include "server/transport/call_memory.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <sstream>
#include <utility>

#include "kernels/base/large_blocks.h"
#include "kernels/base/status.h"
#include "kernels/base/thread_pool.h"

namespace sparseops {
namespace {

// A call that allocates more than this leaves room to the small ones.
constexpr int64_t kMaxSmallCallBytes = 1 << 20;
// About half is the program's code, and what it allocates to start.
constexpr int64_t kLeastProcessBytes = 48 << 20;

// Without mapped files and shared memory. It is 0 if the system does not say.
int64_t ResidentBytes() {
  static const int kFile = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  char text[128] = {};
  if (pread(kFile, text, sizeof(text) - 1, 0) <= 0) return 0;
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
  FitBuffers();
}

void CallMemory::Charge::Set(int64_t bytes, int64_t for_request) {
  memory_.used_ += bytes - std::exchange(bytes_, bytes);
  memory_.for_requests_ += for_request - std::exchange(for_request_, for_request);
  memory_.FitBuffers();
}

void CallMemory::Charge::set_buffered(bool buffered) {
  const std::lock_guard lock(memory_.mutex_);
  buffered_ = buffered;
  Set(bytes_, buffered ? admitted_ : 0);
}

absl::Status CallMemory::Charge::GrowTo(int64_t bytes) {
  return Resize(std::max(bytes, admitted_), metered_, If::kThereIsRoom);
}

void CallMemory::Charge::ShrinkTo(int64_t bytes) {
  Resize(std::min(bytes, admitted_), metered_, If::kAlways).IgnoreError();
}

absl::Status CallMemory::Charge::Ask(int64_t bytes) {
  bulk_ |= bytes > kMaxSmallCallBytes;
  return Resize(admitted_, bytes, If::kThereIsRoom);
}

void CallMemory::Charge::Take(int64_t bytes) {
  Resize(admitted_, bytes, If::kAlways).IgnoreError();
}

// What is left is its reply, which ShrinkTo will go on to cover alone.
void CallMemory::Charge::Close(int64_t bytes) {
  Resize(std::max(admitted_, kCallBytes + bytes), 0, If::kAlways).IgnoreError();
  if (bytes > memory_.TrimStep()) ReturnIdleMemory();  // so that whoever frees it can give it back
}

absl::Status CallMemory::Charge::Resize(int64_t admitted, int64_t metered, If condition) {
  const int64_t bytes = std::max(admitted, admitted / 2 + metered);
  std::optional<int64_t> counted;
  if (const int64_t more = bytes - bytes_; more != 0) {
    const std::lock_guard lock(memory_.mutex_);
    if (more > 0) {
      absl::Status status = Borrow(bytes);
      if (!status.ok() && condition == If::kThereIsRoom) return status;
    }
    Set(bytes, buffered_ ? admitted : 0);
    const int64_t needed = std::max<int64_t>(memory_.used_ - memory_.OwnShare(/*bulk=*/true), 0);
    if (needed < memory_.borrowed_) {
      memory_.tables_.Release(std::exchange(memory_.borrowed_, needed) - needed);
    }
    if (memory_.IsTimeToLook(more)) {
      counted = memory_.TablesBytes() + memory_.used_ - std::max<int64_t>(more, 0);
    }
  }
  admitted_ = admitted;
  metered_ = metered;
  if (counted) memory_.TrimAbove(*counted);
  return absl::OkStatus();
}

// Borrows from the tables what the calls lack for this one to have `bytes`.
absl::Status CallMemory::Charge::Borrow(int64_t bytes) {
  const int64_t others = memory_.used_ - bytes_;
  const int64_t own = memory_.OwnShare(bulk_);
  const int64_t lacking = others + bytes - own - memory_.borrowed_;
  if (lacking <= 0) return absl::OkStatus();
  if (memory_.tables_.Reserve(lacking).ok()) {
    memory_.borrowed_ += lacking;
    return absl::OkStatus();
  }
  const int64_t room = own + memory_.shares_.tables - memory_.TablesBytes();
  const absl::Status status = absl::ResourceExhaustedError(
      Cat("the call needs at least ", bytes, " bytes, but other calls hold ", others, " of the ",
          room, " that tables leave of ", memory_.shares_.limit, " (--memory-limit)"));
  return bytes <= room ? Retryable(status) : status;
}

int64_t CallMemory::Charge::BorrowedByOthers(const MemoryBudget& budget) const {
  if (&budget != &memory_.tables_) return 0;
  const std::lock_guard lock(memory_.mutex_);
  return memory_.borrowed_ - std::max<int64_t>(bytes_ - memory_.OwnShare(bulk_), 0);
}

CallMemory::Usage CallMemory::usage() const {
  const std::lock_guard lock(mutex_);
  return {used_, TablesBytes()};
}

// Calls of a steady size use each other's memory again, so they seldom need a look.
bool CallMemory::IsTimeToLook(int64_t more) {
  constexpr int64_t kStepsOfTurnover = 32;
  turnover_ += std::abs(more);
  if (std::abs(used_ - used_at_look_) < TrimStep() && turnover_ < kStepsOfTurnover * TrimStep()) {
    return false;
  }
  turnover_ = 0;
  used_at_look_ = used_;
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

void CallMemory::FitBuffers() {
  constexpr int64_t kStep = 1 << 20;
  // Even when all else is taken, there is room for connections and small calls.
  const int64_t spare = shares_.process / 4;
  const int64_t free = std::max<int64_t>(shares_.calls + shares_.tables - TablesBytes() - used_, 0);
  // Admitted requests were charged twice their size. Those still to come get a third of the rest,
  // as the allocator takes up to twice as much again for buffers that many threads fill and free.
  const int64_t limit = for_requests_ / 16 * 9 + std::max(free / 3, spare);
  if (std::abs(limit - buffer_limit_) < kStep) return;
  buffer_limit_ = limit;
  limit_buffers_(limit);
}

}  // namespace sparseops
