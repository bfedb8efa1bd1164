#include "kernels/base/memory_meter.h"

#include <algorithm>

#include "kernels/base/buffer.h"

namespace sparseops {
namespace {

// Requests are capped at this. It is more than any machine has, and sums of it do not overflow.
constexpr int64_t kMostBytes = int64_t{1} << 60;

}  // namespace

MemoryMeter::MemoryMeter(Account& account)
    : account_(account), outer_(std::exchange(thread, {.meter = this})) {}

MemoryMeter::~MemoryMeter() {
  const int64_t unreported = std::exchange(thread, {}).unreported;
  account_.Close(std::max<int64_t>(held_ + unreported, 0));
  thread = outer_;
}

absl::Status MemoryMeter::Add(int64_t unreported, int64_t wanted) {
  const Unmetered bookkeeping;
  const absl::MutexLock lock(&mutex_);
  // A call may also free what it did not allocate, as a drop does.
  held_ = std::max<int64_t>(held_ + unreported, 0);
  if (refuses_) {
    if (unreported < -kBatchBytes) account_.Take(held_ + set_aside_);
    RETURN_IF_ERROR(account_.Ask(held_ + set_aside_ + wanted));
  } else {
    account_.Take(std::max(held_ + wanted, least_));
  }
  held_ += wanted;
  return absl::OkStatus();
}

absl::Status MemoryMeter::Settle(int64_t bytes) {
  const int64_t unreported = std::exchange(thread.unreported, 0);
  if (thread.meter == nullptr) return absl::OkStatus();
  bytes = std::min(bytes, kMostBytes);
  RETURN_IF_ERROR(thread.meter->Add(unreported, bytes));
  thread.unreported = -bytes;  // the allocator is about to count them
  return absl::OkStatus();
}

void MemoryMeter::SettleOrThrow(int64_t bytes) {
  if (thread.no_throw) return;
  if (absl::Status status = Settle(bytes); !status.ok()) throw Refusal(std::move(status));
}

absl::Status MemoryMeter::SetAside(int64_t bytes) {
  if (thread.meter == nullptr) return absl::OkStatus();
  return (thread.meter->set_aside_ += bytes) > kBatchBytes ? Settle(0) : absl::OkStatus();
}

void MemoryMeter::StopRefusing() {
  MemoryMeter* const meter = thread.meter;
  if (meter == nullptr || !std::exchange(meter->refuses_, false)) return;
  meter->least_ = meter->held_ + meter->set_aside_;
}

void MemoryMeter::Helpers::Run(absl::FunctionRef<void()> task) {
  if (refused_) return;
  const ThreadState outer = std::exchange(thread, {caller_.meter, 0, caller_.no_throw});
  absl::Status status = Refusable([&] {
    task();
    return absl::OkStatus();
  });
  // If the task has left too much allocated, the call's next allocation is refused.
  if (thread.unreported != 0) Settle(0).IgnoreError();
  thread = outer;
  if (!status.ok() && !refused_.exchange(true)) refusal_ = std::move(status);
}

void MemoryMeter::Helpers::ThrowIfRefused() const {
  if (refused_) throw Refusal(refusal_);
}

void RequireMemory(size_t bytes) { MemoryMeter::Require(static_cast<int64_t>(bytes)); }

}  // namespace sparseops
