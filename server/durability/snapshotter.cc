#include "server/durability/snapshotter.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "kernels/base/work_scope.h"

namespace sparseops {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr absl::Duration kCheckPeriod = absl::Milliseconds(250);
constexpr absl::Duration kRetryPeriod = absl::Seconds(5);

// Allows enough log that snapshots are a small part of all that is written, if the disk has the
// space.
int64_t LogLimit(const Store::Usage& usage) {
  const int64_t snapshot = usage.snapshot_bytes;
  const int64_t ample = std::max(std::clamp(8 * snapshot, 256 * kMiB, 2048 * kMiB), snapshot);
  const int64_t space = usage.free_bytes + usage.outdated_bytes - snapshot;
  return std::min(ample, std::max({space / 4, snapshot / 4, kMiB}));
}

}  // namespace

Snapshotter::Snapshotter(Store& store, StorageStats& stats, Options options)
    : store_(store), stats_(stats), options_(std::move(options)), thread_([this] { Run(); }) {}

Snapshotter::~Snapshotter() {
  const absl::MutexLock lock(&mutex_);
  stopping_ = true;
  wake_.Signal();
}

bool Snapshotter::IsBehind(double share_of_limits) const {
  return store_.held_bytes() > share_of_limits * options_.max_held_bytes ||
         stats_.log_bytes - log_at_start_ > share_of_limits * log_limit_;
}

void Snapshotter::Throttle() {
  if (!running_ && stats_.log_bytes >= log_limit_) wake_.Signal();
  while (running_ && IsBehind(1) && !WorkScope::ShouldStop()) {
    absl::SleepFor(absl::Microseconds(500));
  }
}

absl::Status Snapshotter::Take() {
  const absl::MutexLock lock(&taking_);
  const absl::Time start = absl::Now();
  log_at_start_ = stats_.log_bytes.load();
  running_ = true;
  // It gives way to lookups only while changes need not wait for it. A new pacer does not rest.
  std::optional<Pacer> pacer;
  absl::Status status = store_.Snapshot([&] {
    if (!pacer || IsBehind(0.25)) pacer.emplace(options_.new_pacer());
    pacer->Rest();
    return stopping_ ? absl::CancelledError("the server is stopping") : absl::OkStatus();
  });
  running_ = false;
  const absl::Duration time = absl::Now() - start;
  stats_.snapshot_nanoseconds += absl::ToInt64Nanoseconds(time);
  ++(status.ok() ? stats_.snapshots : stats_.failed_snapshots);
  if (status.ok()) spdlog::info("took a snapshot in {:.3f} s", absl::ToDoubleSeconds(time));
  return status;
}

absl::Status Snapshotter::TakeIfDue() {
  // Measuring visits every table, which an idle server need not do.
  const int64_t appended = stats_.appended_bytes;
  if (std::exchange(measured_at_, appended) == appended && log_limit_ != INT64_MAX) {
    return absl::OkStatus();
  }
  absl::ReleasableMutexLock lock(&taking_);
  ASSIGN_OR_RETURN(const Store::Usage usage, store_.Measure());
  lock.Release();
  log_limit_ = options_.log_bytes.value_or(LogLimit(usage));
  if (usage.outdated_bytes < log_limit_) return absl::OkStatus();
  // Trying anyway would take the last of the disk from the log.
  if (usage.free_bytes + kSpareBytes / 2 >= usage.snapshot_bytes) {
    if (usage.free_bytes < usage.snapshot_bytes + kSpareBytes) store_.log().FreeSpare();
    return Take();
  }
  ++stats_.failed_snapshots;
  return absl::ResourceExhaustedError(Cat("it needs ", usage.snapshot_bytes, " bytes of disk, but ",
                                          usage.free_bytes, " are free"));
}

void Snapshotter::Run() {
  while (!stopping_) {
    const absl::Status status = TakeIfDue();
    if (!status.ok() && !stopping_) {
      spdlog::error("no snapshot, so the log grows: {}", Cat(status.message()));
      log_limit_ = INT64_MAX;  // Changes must not wake it before the retry period is over.
    }
    const absl::MutexLock lock(&mutex_);
    if (!stopping_) wake_.WaitWithTimeout(&mutex_, status.ok() ? kCheckPeriod : kRetryPeriod);
  }
}

}  // namespace sparseops
