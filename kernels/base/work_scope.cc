#include "kernels/base/work_scope.h"

#include <ctime>
#include <utility>

namespace sparseops {
namespace {

// Pooling this much takes a millisecond or two, so moving to another thread adds little to it.
constexpr int64_t kBriefBytes = 16 << 20;
// This catches work that is slow for its size. It is CPU time, so that a call is not restarted just
// because its core is busy.
constexpr std::chrono::milliseconds kBriefTime(4);
// Reading the CPU time is a system call, which most runs end too soon to need.
constexpr std::chrono::milliseconds kUntimed(1);

thread_local WorkScope* current = nullptr;

std::chrono::nanoseconds ThreadTime() {
  timespec time = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

WorkScope::Enter::Enter(WorkScope* scope) : outer_(std::exchange(current, scope)) {}
WorkScope::Enter::~Enter() { current = outer_; }

WorkScope* WorkScope::Current() { return current; }

absl::Status WorkScope::Restart() {
  static const auto* const restart = new absl::Status(absl::UnavailableError("it starts again"));
  return *restart;
}

absl::Status WorkScope::status() {
  if (current == nullptr || !current->interrupted_) return absl::OkStatus();
  const absl::MutexLock lock(&current->mutex_);
  return current->reason_;
}

absl::Status WorkScope::Interrupt(const absl::Status& reason) {
  if (reason.ok()) return reason;
  const absl::MutexLock lock(&mutex_);
  if (!interrupted_) reason_ = reason;
  interrupted_ = true;
  return reason_;
}

bool WorkScope::IsTooLong(int64_t bytes, Clock::time_point now) {
  if (!brief_ || has_effects_ || std::this_thread::get_id() != thread_) return false;
  if (bytes > kBriefBytes - bytes_) return true;
  bytes_ += bytes;
  if (!first_check_) first_check_ = now;
  if (now < *first_check_ + kUntimed) return false;
  const std::chrono::nanoseconds used = ThreadTime();
  if (!cpu_limit_) cpu_limit_ = used + kBriefTime;
  return used > *cpu_limit_;
}

absl::Status WorkScope::Check(int64_t bytes) {
  WorkScope* const scope = current;
  if (scope == nullptr || scope->interrupted_) return status();
  const Clock::time_point now = Clock::now();
  return scope->Interrupt(scope->IsTooLong(bytes, now) ? Restart() : scope->CheckWanted(now));
}

absl::Status WorkScope::BeginEffects(int64_t bytes) {
  RETURN_IF_ERROR(Check(bytes));
  if (current != nullptr) current->has_effects_ = true;
  return absl::OkStatus();
}

void WorkScope::MarkOpenEnded() {
  if (current != nullptr) current->open_ended_ = true;
}

absl::Status WorkScope::BeforeWait(const void* lock, bool stuck) {
  RETURN_IF_ERROR(Check(kLong));
  return current != nullptr ? current->Interrupt(current->OnWait(lock, stuck)) : absl::OkStatus();
}

void WorkScope::Acquired(const void* lock) {
  if (current != nullptr) current->OnAcquired(lock);
}

void WorkScope::BeginWaiting() {
  if (current != nullptr) current->OnBeginWaiting();
}

bool WorkScope::IsBrief() { return current != nullptr && current->brief_; }

bool WorkScope::WillRestart() {
  return current != nullptr && current->interrupted_ && status() == Restart();
}

void WorkScope::RunAside(std::function<void()> task) {
  IsBrief() ? current->Schedule(std::move(task)) : task();
}

}  // namespace sparseops
