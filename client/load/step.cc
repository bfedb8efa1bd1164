#include "client/load/step.h"

#include <sys/prctl.h>

#include <algorithm>
#include <thread>

#include "client/load/cpu_use.h"
#include "client/load/schedule.h"

namespace sparseops::load {
namespace {

using namespace std::chrono_literals;

// What the callers of an open loop share.
struct Schedule {
  Schedule(Nanos start, const StepPlan& plan, double rate)
      : warmup(start, plan.warmup, rate, ~plan.seed),
        measured(start + plan.warmup, plan.duration, rate, plan.seed),
        waiting(2 + static_cast<int>(rate / 1000)) {}

  Arrivals warmup;
  Arrivals measured;
  // Limits how many callers sleep until a call is due, to about a millisecond's worth of calls.
  LifoSemaphore waiting;
};

// Runs one caller through a step, on one thread, and counts its calls in `tally`.
struct CallerLoop {
  void RunClosed() {
    while (!stopped()) {
      const Nanos ready = Prepare();
      if (ready >= end) return;
      const absl::Status status = Call(ready);
      if (const Nanos done = clock.Now(); done >= begin) Count(status, done - ready);
    }
  }

  void RunOpen(Schedule& schedule) {
    Nanos ready = Prepare();
    while (const std::optional<Nanos> next = AwaitNext(schedule)) {
      const Nanos due = *next;
      const Nanos now = clock.Now();
      const bool measured = due >= begin;
      tally.queued += measured && ready > due;
      if (now >= end + kGracePeriod) {
        tally.unsent += measured;
        if (measured) Count(absl::OkStatus(), now - due);
        continue;
      }
      const absl::Status status = Call(now);
      if (measured) {
        Count(status, clock.Now() - due);
        tally.send_lag.Observe(now - std::max(due, ready));
      }
      ready = Prepare();
    }
  }

  // Waits until the next call is due, and returns the time at which it was due. Returns nothing
  // after the last call, or if the step was stopped.
  std::optional<Nanos> AwaitNext(Schedule& schedule) const {
    schedule.waiting.Acquire();
    std::optional<Nanos> due = schedule.warmup.Next();
    if (!due) due = schedule.measured.Next();
    if (due && !WaitUntil(*due)) due.reset();
    schedule.waiting.Release();
    return due;
  }

  // Returns false if the step was stopped first.
  bool WaitUntil(Nanos time) const {
    while (!stopped()) {
      const Nanos now = clock.Now();
      if (now >= time) return true;
      clock.SleepUntil(std::min(time, now + 50ms));
    }
    return false;
  }

  // Prepares the next call, and returns the time at which it was ready.
  Nanos Prepare() {
    const Nanos start = clock.Now();
    kind = caller.Prepare();
    const Nanos done = clock.Now();
    if (done >= begin) tally.preparing += done - start;
    return done;
  }

  absl::Status Call(Nanos start) {
    absl::Status status = caller.Call();
    const Nanos done = clock.Now();
    if (done >= begin) tally.calling += done - start;
    tally.completed += status.ok() && done >= begin && done < end;
    return status;
  }

  void Count(const absl::Status& status, Nanos latency) {
    ++tally.calls;
    if (status.ok() || absl::IsDeadlineExceeded(status)) {
      tally.latency_by_kind[static_cast<int>(kind)].Observe(latency);
    }
    if (status.ok()) return;
    Tally::Error& error = tally.errors[status.code()];
    if (error.count++ == 0) error.example = std::string(status.message());
  }

  Caller& caller;
  const Clock& clock;
  const Stopped& stopped;
  Nanos begin;  // the measured time is [begin, end)
  Nanos end;
  CallKind kind = CallKind::kLookup;  // of the prepared call
  Tally tally;
};

}  // namespace

Nanos Clock::Now() const { return std::chrono::steady_clock::now().time_since_epoch(); }

void Clock::SleepUntil(Nanos time) const {
  std::this_thread::sleep_until(std::chrono::steady_clock::time_point(time));
}

void Tally::Merge(const Tally& other) {
  calls += other.calls;
  completed += other.completed;
  queued += other.queued;
  unsent += other.unsent;
  for (const auto& [code, error] : other.errors) {
    errors[code] = {errors[code].count + error.count, error.example};
  }
  for (size_t kind = 0; kind < latency_by_kind.size(); ++kind) {
    latency_by_kind[kind].Merge(other.latency_by_kind[kind]);
  }
  send_lag.Merge(other.send_lag);
  preparing += other.preparing;
  calling += other.calling;
}

int64_t Tally::ErrorCount() const {
  int64_t count = 0;
  for (const auto& [code, error] : errors) count += error.count;
  return count;
}

Histogram Tally::Latency() const {
  Histogram all;
  for (const Histogram& latency : latency_by_kind) all.Merge(latency);
  return all;
}

Tally RunCallers(const StepPlan& plan, std::span<const std::unique_ptr<Caller>> callers,
                 const Clock& clock, const Stopped& stopped) {
  const Nanos start = clock.Now();
  const Nanos begin = start + plan.warmup;
  Schedule schedule(start, plan, plan.rate.value_or(0));
  std::vector<Tally> tallies(plan.concurrency);
  std::vector<std::jthread> threads;
  threads.reserve(plan.concurrency);
  for (int i = 0; i < plan.concurrency; ++i) {
    threads.emplace_back([&, i] {
      prctl(PR_SET_TIMERSLACK, 1);  // by default every sleep lasts 50 µs longer than asked
      CallerLoop loop = {*callers[i], clock, stopped, begin, begin + plan.duration};
      plan.rate ? loop.RunOpen(schedule) : loop.RunClosed();
      tallies[i] = std::move(loop.tally);
    });
  }
  threads.clear();  // joins them
  Tally total;
  for (const Tally& tally : tallies) total.Merge(tally);
  return total;
}

StepResult RunStep(const StepPlan& plan, std::span<const std::unique_ptr<Caller>> callers,
                   const Stopped& stopped, const std::function<void(double)>& progress) {
  constexpr Nanos kTick = 10ms;
  const Clock clock;
  StepResult result = {.plan = plan};
  const Nanos start = clock.Now();
  const Nanos length = plan.warmup + plan.duration;
  std::jthread running([&] { result.tally = RunCallers(plan, callers, clock, stopped); });

  // Reports progress until `end`, and returns by how much its sleeps overran. A large overrun means
  // that a CPU quota or other processes kept this one from running.
  const auto watch_until = [&](Nanos end) {
    Nanos overslept{};
    while (clock.Now() < end && !stopped()) {
      progress(Seconds(clock.Now() - start) / length);
      const Nanos wake = std::min(end, clock.Now() + kTick);
      clock.SleepUntil(wake);
      overslept += clock.Now() - wake;
    }
    return overslept;
  };
  watch_until(start + plan.warmup);
  const CpuUse before = CpuUse::Now();
  result.paused_share = Seconds(watch_until(start + length)) / plan.duration;
  const CpuUse after = CpuUse::Now();
  result.cpu_share = (after.own - before.own) / plan.duration;
  result.busy_share = (after.busy - before.busy) / plan.duration;
  running.join();
  return result;
}

}  // namespace sparseops::load
