// One step of a load test: a constant load, for a warm-up and then for a measured time.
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

// Makes one call at a time.
class Caller {
 public:
  virtual ~Caller() = default;

  // Makes the next call's input. This is not part of its latency.
  virtual CallKind Prepare() = 0;
  virtual absl::Status Call() = 0;
};

// Thread-safe. Tests simulate it.
class Clock {
 public:
  virtual ~Clock() = default;

  virtual Nanos Now() const;
  virtual void SleepUntil(Nanos time) const;
};

struct StepPlan {
  int concurrency = 1;  // the most calls in flight
  // With a rate the loop is open: calls fall due as a Poisson process whatever the server does, and
  // are timed from then. Without one, each caller sends as soon as it has a reply.
  std::optional<double> rate;
  Nanos warmup{};
  Nanos duration{};
  uint64_t seed = 0;
};

// Calls that fell due are still sent this long after a step's end.
inline constexpr Nanos kGrace = std::chrono::seconds(1);

// Of the measured time.
struct Tally {
  struct Error {
    int64_t count = 0;
    std::string example;
  };

  void Merge(const Tally& other);
  int64_t ErrorCount() const;
  Histogram Latency() const;

  int64_t calls = 0;      // with those that failed or were never sent
  int64_t completed = 0;  // replies without an error that came within the time
  int64_t queued = 0;     // fell due while every caller was busy
  int64_t unsent = 0;     // were still queued after the grace
  std::map<absl::StatusCode, Error> errors;
  // A call that timed out or was never sent counts with the time that it had waited. Other
  // failures are left out, since quick refusals would flatter the server.
  std::array<Histogram, std::size(kCallKindNames)> latency_by_kind;
  Histogram send_lag;  // how late a free caller sent a call
  Nanos preparing{};
  Nanos calling{};
};

struct StepResult {
  double Throughput() const { return tally.completed / Seconds(plan.duration).count(); }

  StepPlan plan;
  Tally tally;
  double cpu_share = 0;     // of the cores that this process may run on
  double busy_share = 0;    // the same, used by any process
  double paused_share = 0;  // of the time, in which this process was not let run
};

using Stopped = std::function<bool()>;

// Runs each caller on a thread. The result has no meaning once `stopped` has returned true.
Tally RunCallers(const StepPlan& plan, std::span<const std::unique_ptr<Caller>> callers,
                 const Clock& clock, const Stopped& stopped);

// The same in real time, while the calling thread watches the process and reports the share done.
StepResult RunStep(const StepPlan& plan, std::span<const std::unique_ptr<Caller>> callers,
                   const Stopped& stopped, const std::function<void(double)>& progress);

}  // namespace sparseops::load
