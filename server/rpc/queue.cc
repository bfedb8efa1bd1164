#include "server/rpc/queue.h"

#include "kernels/core/call_scope.h"

namespace sparseops {

absl::Status JobQueue::CheckRoom(Duration time_left) const {
  const int64_t size = size_;
  if (size >= limit_) {
    return Momentary(absl::ResourceExhaustedError(
        Cat("the queue of ", name_, " is full, with ", limit_, " calls (--max-queue)")));
  }
  // Half is left for the call itself, the network and errors of the estimate.
  const Duration expected = wait();
  if (size == 0 || expected <= time_left / 2) return absl::OkStatus();
  const auto milliseconds = [](Duration time) { return static_cast<double>(time.count()) / 1e6; };
  return Momentary(absl::ResourceExhaustedError(
      Cat("the queue of ", name_, " would take ", milliseconds(expected), " ms on ", threads_,
          " threads (--threads), but the deadline is in ", milliseconds(time_left), " ms")));
}

absl::Status JobQueue::Push(Job& job, Duration time_left) {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(CheckRoom(time_left));
  jobs_.push_back(&job);
  ++size_;
  return absl::OkStatus();
}

Job* JobQueue::Pop() {
  if (size_ == 0) return nullptr;
  const std::lock_guard lock(mutex_);
  if (jobs_.empty()) return nullptr;
  Job* const job = jobs_.front();
  jobs_.pop_front();
  --size_;
  return job;
}

void JobQueue::Record(Duration time) {
  // A moving mean, to which a lost update does no harm.
  const int64_t mean = mean_nanoseconds_.load(std::memory_order_relaxed);
  mean_nanoseconds_.store(mean + (time.count() - mean) / 8, std::memory_order_relaxed);
}

absl::Status Lane::Submit(Job& job, JobQueue::Duration time_left) {
  {
    const std::lock_guard lock(mutex_);
    if (free_turns_ == 0) return queue_.Push(job, time_left);
    --free_turns_;
  }
  Start(job);
  return absl::OkStatus();
}

void Lane::Start(Job& job) {
  pool_.Schedule([this, &job] { Work(&job); });
}

void Lane::Work(Job* job) {
  for (bool has_turn = true; job != nullptr; job = has_turn ? PassTurn() : nullptr) {
    job->Run([&] {
      if (!std::exchange(has_turn, false)) return;
      if (Job* next = PassTurn()) Start(*next);
    });
  }
}

Job* Lane::PassTurn() {
  const std::lock_guard lock(mutex_);
  Job* const next = queue_.Pop();
  if (next == nullptr) ++free_turns_;
  return next;
}

}  // namespace sparseops
