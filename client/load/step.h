// Runs one step of a load test. A step applies a constant load, first for a warm-up and then for
// the measured time.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "client/load/histogram.h"
#include "client/load/workload.h"

namespace sparseops::load {

// Sends one call at a time, as a single client would. During a step, one thread uses it.
class Caller {
 public:
  virtual ~Caller() = default;

  // Builds the next call's input. The time that this takes does not count as latency.
  virtual CallKind Prepare() = 0;
  virtual absl::Status Call() = 0;
};

// The steady clock, which tests replace with a simulated one. It is thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;

  virtual Nanos Now() const;
  virtual void SleepUntil(Nanos time) const;
};

struct StepPlan {
  int concurrency = 1;  // the most calls in flight
  // With a rate, in calls a second, the step is an open loop: calls become due at random times
  // whatever the server does, and are timed from then. Without one it is a closed loop, in which
  // each caller sends its next call as soon as it has a reply.
  std::optional<double> rate;
  Nanos warmup{};
  Nanos duration{};
  uint64_t seed = 0;
};

// For this long after the end of an open loop, overdue calls are still sent.
inline constexpr Nanos kGracePeriod = std::chrono::seconds(1);

// The counts and latencies of a step's measured time. Each thread fills its own.
struct Tally {
  struct Error {
    int64_t count = 0;
    std::string example;
  };

  void Merge(const Tally& other);
  int64_t ErrorCount() const;
  Histogram Latency() const;

  int64_t calls = 0;      // all calls, including those that failed or were never sent
  int64_t completed = 0;  // calls that succeeded within the measured time
  int64_t queued = 0;     // calls that became due while every caller was busy
  int64_t unsent = 0;     // calls that were still queued after the grace period
  std::map<absl::StatusCode, Error> errors;
  // A call that timed out or was never sent counts with the time that it had waited. Other
  // failures are left out, since quick refusals would flatter the server.
  std::array<Histogram, std::size(kCallKindNames)> latency_by_kind;
  Histogram send_lag;  // how late a free caller sent a call
  Nanos preparing{};   // the total time in Caller::Prepare
  Nanos calling{};     // the total time in Caller::Call
};

struct StepResult {
  double Throughput() const { return tally.completed / Seconds(plan.duration).count(); }

  StepPlan plan;
  Tally tally;
  double cpu_share = 0;     // how much of its cores this process used, from 0 to 1
  double busy_share = 0;    // how much of those cores all processes used
  double paused_share = 0;  // how much of the time this process was kept from running
};

// Says whether to end the step early. Several threads call it at once.
using Stopped = std::function<bool()>;

// Runs the first `plan.concurrency` callers, each on a thread of its own, until the step ends. The
// result is meaningless if `stopped` returned true.
Tally RunCallers(const StepPlan& plan, std::span<const std::unique_ptr<Caller>> callers,
                 const Clock& clock, const Stopped& stopped);

// Calls RunCallers with the real clock. Meanwhile the calling thread measures the CPU use, and
// tells `progress` how much of the step is done, from 0 to 1.
StepResult RunStep(const StepPlan& plan, std::span<const std::unique_ptr<Caller>> callers,
                   const Stopped& stopped, const std::function<void(double)>& progress);

}  // namespace sparseops::load
