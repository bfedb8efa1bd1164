#include "client/load/schedule.h"

#include <cmath>

namespace sparseops::load {

Arrivals::Arrivals(Nanos start, Nanos length, double rate, uint64_t seed)
    : random_(seed),
      end_(start + length),
      time_left_(length),
      count_left_(std::llround(rate * time_left_.count())) {}

std::optional<Nanos> Arrivals::Next() {
  const std::lock_guard lock(mutex_);
  if (count_left_ == 0) return std::nullopt;
  // The earliest of that many uniform times.
  time_left_ *= std::pow(1 - random_.Fraction(), 1.0 / count_left_--);
  return end_ - std::chrono::floor<Nanos>(time_left_);
}

void WarmestFirst::Enter() {
  std::unique_lock lock(mutex_);
  if (places_ > 0) {
    --places_;
    return;
  }
  Waiter waiter;
  waiters_.push_back(&waiter);
  waiter.wake.wait(lock, [&] { return waiter.admitted; });
}

void WarmestFirst::Leave() {
  const std::lock_guard lock(mutex_);
  if (waiters_.empty()) {
    ++places_;
    return;
  }
  waiters_.back()->admitted = true;
  waiters_.back()->wake.notify_one();
  waiters_.pop_back();
}

}  // namespace sparseops::load
