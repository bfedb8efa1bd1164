#include "client/load/schedule.h"

#include <cmath>

namespace sparseops::load {

Arrivals::Arrivals(Nanos start, Nanos length, double rate, uint64_t seed)
    : end_(start + length),
      random_(seed),
      time_left_(length),
      count_left_(std::llround(rate * time_left_.count())) {}

std::optional<Nanos> Arrivals::Next() {
  const absl::MutexLock lock(&mutex_);
  if (count_left_ == 0) return std::nullopt;
  // The remaining arrivals are uniform over the remaining time, and this draws the earliest.
  time_left_ *= std::pow(1 - random_.Fraction(), 1.0 / count_left_--);
  return end_ - std::chrono::floor<Nanos>(time_left_);
}

void LifoSemaphore::Acquire() {
  const absl::MutexLock lock(&mutex_);
  if (permits_ > 0) {
    --permits_;
    return;
  }
  Waiter waiter;
  waiters_.push_back(&waiter);
  while (!waiter.has_permit) waiter.wake.Wait(&mutex_);
}

void LifoSemaphore::Release() {
  const absl::MutexLock lock(&mutex_);
  if (waiters_.empty()) {
    ++permits_;
    return;
  }
  waiters_.back()->has_permit = true;
  waiters_.back()->wake.Signal();
  waiters_.pop_back();
}

}  // namespace sparseops::load
