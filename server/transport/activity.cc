#include "server/transport/activity.h"

#include <algorithm>
#include <thread>
#include <utility>

namespace sparseops {
namespace {

constexpr std::chrono::milliseconds kDrainPollTime(2);
constexpr std::chrono::milliseconds kOpenEndedDrainTime(300);

}  // namespace

void Activity::EndWork() {
  ++work_done_;
  --working_;
}

void Activity::Drain(std::chrono::milliseconds limit, std::chrono::milliseconds patience) {
  using Clock = std::chrono::steady_clock;
  stage_ = Stage::kDraining;
  const Clock::time_point start = Clock::now();
  Clock::time_point last_work = start;
  int64_t seen = work_done_;
  while (in_flight_ > 0 && Clock::now() < std::min(start + limit, last_work + patience)) {
    std::this_thread::sleep_for(kDrainPollTime);
    if (Clock::now() > start + kOpenEndedDrainTime) stage_ = Stage::kHurrying;
    const int64_t done = work_done_;
    if (std::exchange(seen, done) != done || working_ > 0) last_work = Clock::now();
  }
  stage_ = Stage::kDrained;
}

void Activity::WaitForWork() const {
  while (working_ > 0) std::this_thread::sleep_for(kDrainPollTime);
}

}  // namespace sparseops
