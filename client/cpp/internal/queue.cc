#include "client/cpp/internal/queue.h"

#include <algorithm>

#include "kernels/base/spin.h"

namespace sparseops::client {

gpr_timespec DeadlineAfter(Seconds wait) {
  // gRPC would round the current time up, and wait for a millisecond.
  if (wait.count() <= 0) return gpr_inf_past(GPR_CLOCK_MONOTONIC);
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_micros(static_cast<int64_t>(wait.count() * 1e6), GPR_TIMESPAN));
}

Attempt* Queue::Next(Seconds wait) {
  void* tag = nullptr;
  bool succeeded = false;
  gpr_timespec end = DeadlineAfter(wait);
  while (queue_.AsyncNext(&tag, &succeeded, end) == grpc::CompletionQueue::GOT_EVENT) {
    auto* const attempt = static_cast<Attempt*>(tag);
    if (!attempt->OnOperationDone(succeeded)) continue;
    if (!attempt->abandoned) return attempt;
    delete attempt;
    --abandoned_;
    end = DeadlineAfter(Seconds(0));
  }
  return nullptr;
}

Attempt* Queue::Poll(Clock::time_point end) {
  Attempt* attempt = nullptr;
  SpinUntil(end, [&] { return (attempt = Next(Seconds(0))) != nullptr; });
  return attempt;
}

void Queue::Abandon(std::unique_ptr<Attempt> attempt) {
  if (attempt->change) Withdraw(*attempt->change);
  attempt->abandoned = true;
  ++abandoned_;
  attempt.release()->context.TryCancel();
}

bool Queue::Drained() {
  if (abandoned_ > 0) Next(Seconds(0));
  return abandoned_ == 0;
}

void Queue::KeepIfReusable(std::unique_ptr<Attempt> attempt) {
  attempt->reply = {};
  if (attempt->Reusable(Clock::now())) idle_.push_back(std::move(attempt));
}

std::unique_ptr<Attempt> Queue::Reuse(const Connection& server) {
  const auto found = std::find_if(idle_.rbegin(), idle_.rend(), [&](const auto& attempt) {
    return attempt->server.lock().get() == &server;
  });
  if (found == idle_.rend()) return nullptr;
  std::unique_ptr<Attempt> attempt = std::move(*found);
  idle_.erase(std::next(found).base());
  return attempt;
}

bool Queue::CloseStale() {
  std::erase_if(idle_, [now = Clock::now()](const auto& idle) { return !idle->Reusable(now); });
  return !idle_.empty();
}

}  // namespace sparseops::client
