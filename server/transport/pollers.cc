#include "server/transport/pollers.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "kernels/base/spin.h"

namespace sparseops {
namespace {

using Clock = std::chrono::steady_clock;

// After a call that closely followed another, a poller waits this long without sleeping.
constexpr std::chrono::microseconds kSpinTime(400);
// A poller that is behind computes for this long before it looks at the network again.
constexpr std::chrono::milliseconds kComputeTurn(2);

struct PollerState {
  bool behind = false;  // it has not been idle since its last small read
  bool spins = false;   // its last two calls came close together
  Clock::time_point idle_since;
  const std::function<void()>* deferred = nullptr;
};

thread_local PollerState poller;

// Asks Linux (6.12 and later) for short time slices. The thread gets no more time in all, but when
// a call wakes it, it goes ahead of a long job instead of waiting for that one's slice to end.
void AskForShortTimeSlices() {
  constexpr uint64_t kNotInherited = 1;  // SCHED_FLAG_RESET_ON_FORK
  struct {                               // sched_attr, which glibc does not declare
    uint32_t size = sizeof(*this), policy = 0;
    uint64_t flags = 0;
    int32_t nice = 0;
    uint32_t priority = 0;
    uint64_t runtime = 0, deadline = 0, period = 0;
  } attributes;
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) != 0) return;
  attributes.runtime = std::chrono::nanoseconds(kSpinTime).count();
  attributes.flags = kNotInherited;
  if (attributes.policy == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

void Pollers::Start(std::unique_ptr<grpc::ServerCompletionQueue> events) {
  events_ = std::move(events);
  for (int i = 0; i < thread_count_; ++i) threads_.emplace_back([this] { Poll(); });
}

void Pollers::Stop() {
  for (int64_t holds = holds_; holds > 0; holds = holds_) holds_.wait(holds);
  events_->Shutdown();
  threads_.clear();
}

void Pollers::Release() {
  if (--holds_ == 0) holds_.notify_all();
}

absl::Status Pollers::SubmitSmallRead(Job& job, JobQueue::Duration time_left) {
  poller.spins = Clock::now() < poller.idle_since + kSpinTime;
  if (poller.behind && idle_threads_ == 0) return small_reads_.Push(job, time_left);
  Hold();  // the job's own hold may end before the deferred task has run
  job.Run([] {});
  if (const auto* task = std::exchange(poller.deferred, nullptr)) (*task)();
  Release();
  poller.behind = true;
  return absl::OkStatus();
}

absl::Status Pollers::SubmitTo(Lane& lane, Job& job, JobQueue::Duration time_left) {
  const Clock::time_point now = Clock::now();
  poller.spins = now < std::exchange(poller.idle_since, now) + kSpinTime;
  return lane.Submit(job, time_left);
}

void Pollers::Defer(const std::function<void()>& task) {
  if (const auto* earlier = std::exchange(poller.deferred, &task)) (*earlier)();
}

void Pollers::Trim() {
  if (trim_requests_++ > 0) return;
  Hold();
  trim_.alarm.Set(events(), std::chrono::system_clock::now(), static_cast<Event*>(this));
}

// Requests are read into memory that only the polling thread's allocator can give back. gRPC has no
// way to wake a chosen thread, so the alarm is set again and again until every poller has taken it.
void Pollers::OnComplete(bool /*ok*/) {
  constexpr int kMaxTriesPerThread = 8;
  int requests = trim_requests_;
  if (std::exchange(trim_.requests_seen, requests) != requests) {  // a new request starts it over
    trim_.threads.clear();
    trim_.tries_left = kMaxTriesPerThread * thread_count_;
  }
  if (trim_.threads.insert(std::this_thread::get_id()).second) ReturnIdleMemory();
  if (std::ssize(trim_.threads) == thread_count_ || --trim_.tries_left <= 0) {
    trim_.requests_seen = 0;
    if (trim_requests_.compare_exchange_strong(requests, 0)) return Release();
  }
  // Without a delay, this same thread would take the alarm again.
  trim_.alarm.Set(events(), std::chrono::system_clock::now() + std::chrono::milliseconds(1),
                  static_cast<Event*>(this));
}

// Under overload a poller alternates between two turns. First it queues or refuses the calls that
// have arrived, and then it computes. Calls left in the sockets would grow old without being seen.
void Pollers::Poll() {
  AskForShortTimeSlices();
  Clock::duration network_turn = kComputeTurn;
  while (true) {
    if (!poller.behind && small_reads_.size() == 0) {
      bool ok = false;
      Event* const event = WaitForEvent(ok);
      if (event == nullptr) return;
      event->OnComplete(ok);
      continue;
    }
    poller.behind = !HandleReadyEvents(Clock::now() + network_turn);
    const Clock::time_point start = poller.idle_since = Clock::now();
    while (Job* job = small_reads_.Pop()) {
      job->Run([] {});
      poller.behind = true;
      if (Clock::now() > start + kComputeTurn) break;
    }
    network_turn = std::max<Clock::duration>(Clock::now() - start, kComputeTurn);
  }
}

bool Pollers::HandleReadyEvents(Clock::time_point end) {
  // A poll reads one socket once, which may complete no message. So under overload a single empty
  // poll does not show that the sockets are empty.
  constexpr int kMaxEmptyPolls = 8;
  for (int empty_polls = 0; Clock::now() < end;) {
    void* tag = nullptr;
    bool ok = false;
    if (events_->AsyncNext(&tag, &ok, gpr_inf_past(GPR_CLOCK_MONOTONIC)) ==
        grpc::CompletionQueue::GOT_EVENT) {
      static_cast<Event*>(tag)->OnComplete(ok);
      empty_polls = 0;
    } else if (++empty_polls == kMaxEmptyPolls || small_reads_.size() < 2) {
      return true;
    }
  }
  return false;
}

// While calls follow each other closely, one thread waits for the next without sleeping. When calls
// are rare, none does.
Event* Pollers::WaitForEvent(bool& ok) {
  using grpc::CompletionQueue;
  void* tag = nullptr;
  ++idle_threads_;
  CompletionQueue::NextStatus status = CompletionQueue::TIMEOUT;
  if (poller.spins) {
    SpinUntil(poller.idle_since + kSpinTime, [&] {
      status = events_->AsyncNext(&tag, &ok, gpr_inf_past(GPR_CLOCK_MONOTONIC));
      return status != CompletionQueue::TIMEOUT;
    });
  }
  if (status == CompletionQueue::TIMEOUT) {
    status = events_->AsyncNext(&tag, &ok, std::chrono::system_clock::now() + kIdleTime);
  }
  if (status == CompletionQueue::TIMEOUT) ReturnIdleMemory();
  if (status != CompletionQueue::GOT_EVENT && !events_->Next(&tag, &ok)) tag = nullptr;
  --idle_threads_;
  return static_cast<Event*>(tag);
}

}  // namespace sparseops
