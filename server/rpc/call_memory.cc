#include "server/rpc/call_memory.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "kernels/core/call_scope.h"
#include "kernels/core/large_blocks.h"

namespace sparseops {

MemoryShares::MemoryShares(int64_t limit)
    : limit(limit),
      process(std::min(limit / 8, int64_t{1} << 30)),
      calls(std::min(limit / 16, int64_t{1} << 30)),
      tables(limit - process - calls) {}

CallMemory::CallMemory(const MemoryShares& shares, MemoryBudget& tables,
                       std::function<void(int64_t)> limit_buffers)
    : shares_(shares), tables_(tables), limit_buffers_(std::move(limit_buffers)) {
  LimitSpareBlocks(shares.process / 4);
  FitBuffers();
}

void CallMemory::Charge::Set(int64_t bytes, bool buffered) {
  memory_.used_ += bytes - bytes_;
  memory_.unbuffered_ += (buffered ? 0 : bytes) - (buffered_ ? 0 : bytes_);
  bytes_ = bytes;
  buffered_ = buffered;
  memory_.FitBuffers();
}

void CallMemory::Charge::set_buffered(bool buffered) {
  const std::lock_guard lock(memory_.mutex_);
  Set(bytes_, buffered);
}

absl::Status CallMemory::Charge::GrowTo(int64_t bytes) {
  const int64_t more = bytes - bytes_;
  if (more <= 0) return absl::OkStatus();
  const std::lock_guard lock(memory_.mutex_);
  const int64_t own = memory_.OwnShare(bulk_);
  const int64_t lacking = memory_.used_ + more - own - memory_.borrowed_;
  if (lacking > 0) {
    if (!memory_.tables_.Reserve(lacking).ok()) {
      const int64_t room = own + memory_.shares_.tables - memory_.TablesBytes();
      const absl::Status status = absl::ResourceExhaustedError(Cat(
          "the call needs ", bytes, " bytes, but other calls hold ", memory_.used_ - bytes_,
          " of the ", room, " that tables leave of ", memory_.shares_.limit, " (--memory-limit)"));
      return bytes <= room ? Momentary(status) : status;
    }
    memory_.borrowed_ += lacking;
  }
  Set(bytes, buffered_);
  return absl::OkStatus();
}

void CallMemory::Charge::ShrinkTo(int64_t bytes) {
  if (bytes >= bytes_) return;
  const std::lock_guard lock(memory_.mutex_);
  Set(bytes, buffered_);
  const int64_t needed = std::max<int64_t>(memory_.used_ - memory_.OwnShare(/*bulk=*/true), 0);
  if (needed >= memory_.borrowed_) return;
  memory_.tables_.Release(std::exchange(memory_.borrowed_, needed) - needed);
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

void CallMemory::FitBuffers() {
  constexpr int64_t kStep = 1 << 20;
  // Even when all else is taken, there is room for connections and small calls.
  const int64_t spare = std::max(shares_.process / 4, 8 * kStep);
  const int64_t free = std::max<int64_t>(shares_.calls + shares_.tables - TablesBytes() - used_, 0);
  // Admitted requests were charged twice their size. Those still to come get a third of the rest,
  // as the allocator takes up to twice as much again for buffers that many threads fill and free.
  const int64_t limit = spare + (used_ - unbuffered_) / 16 * 9 + free / 3;
  if (std::abs(limit - buffer_limit_) < kStep) return;
  buffer_limit_ = limit;
  limit_buffers_(limit);
}

}  // namespace sparseops
