// Counts a call's memory where it is allocated, and refuses it before it is touched.
//
// Tensor::Allocate returns a refusal as a status. A Buffer, and any large allocation by the
// server's operator new, throws it, and Refusable turns it back into a status. Small allocations by
// operator new are only counted, so that nothing is thrown from a destructor or an error path. If
// they pass the limit, the next allocation that can be refused is.
#pragma once

#include <atomic>
#include <cstdint>
#include <new>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "kernels/base/status.h"

namespace sparseops {

// Meters the thread that makes it, and the workers that help that thread, until it is destroyed.
// On other threads the static functions refuse nothing.
//
// The meter is kept per thread on purpose, and is not an argument. The allocators themselves report
// to it, so a new op obeys the memory limit even if its author never thinks of it.
class MemoryMeter {
 public:
  // A thread allocates or frees this much before it reports to the account.
  static constexpr int64_t kBatchBytes = 64 << 10;

  // Where a call's memory comes from. It outlives the meter, which calls it from one thread at a
  // time.
  class Account {
   public:
    // The call is about to hold `bytes` in all. Only an increase may be refused.
    virtual absl::Status Ask(int64_t bytes) = 0;
    // The same, for memory that cannot be refused.
    virtual void Take(int64_t bytes) = 0;
    // The call has stopped computing, and still holds `bytes`.
    virtual void Close(int64_t bytes) = 0;

   protected:
    ~Account() = default;
  };

  struct Refusal : std::bad_alloc {
    explicit Refusal(absl::Status status) : status(std::move(status)) {}
    absl::Status status;
  };

  class Helpers;
  class NoThrow;
  class Unmetered;

  explicit MemoryMeter(Account& account);
  MemoryMeter(const MemoryMeter&) = delete;
  ~MemoryMeter();

  // The next three are for allocators. Count is told the size of every allocation, and minus the
  // size of every release.
  static void Count(int64_t bytes) { thread.unreported += bytes; }
  // Asks for `bytes`, before an allocation that may be refused.
  static absl::Status Reserve(int64_t bytes) {
    return FitsBatch(bytes) ? absl::OkStatus() : Settle(bytes);
  }
  // The same, but throws a Refusal.
  static void Require(int64_t bytes) {
    if (!FitsBatch(bytes)) SettleOrThrow(bytes);
  }

  // Sets aside memory that the call will allocate after StopRefusing.
  static absl::Status SetAside(int64_t bytes);
  // Call this before applying a change, which must not fail halfway. The rest of the call is
  // counted, but never refused.
  static void StopRefusing();

 private:
  struct ThreadState {
    MemoryMeter* meter;
    int64_t unreported;  // bytes that the account has not heard of yet
    bool no_throw;
  };

  // Whether the thread may allocate `bytes` without asking the account.
  static bool FitsBatch(int64_t bytes) {
    const bool is_granted = thread.unreported == -bytes;
    return is_granted ||
           (thread.unreported >= -kBatchBytes && bytes <= kBatchBytes - thread.unreported);
  }
  // Reports this thread's allocations to the account, and asks for `bytes` more.
  static absl::Status Settle(int64_t bytes);
  static void SettleOrThrow(int64_t bytes);
  absl::Status Add(int64_t unreported, int64_t wanted);

  static inline constinit thread_local ThreadState thread = {};

  Account& account_;
  const ThreadState outer_;
  absl::Mutex mutex_;  // lets one thread at a time change `held_` and call the account
  std::atomic<int64_t> held_ = 0;
  // Only the call's own thread writes the rest, and never while workers help it.
  int64_t set_aside_ = 0;
  int64_t least_ = 0;  // what the account keeps once nothing is refused
  bool refuses_ = true;
};

// Meters tasks on any thread as part of the call that makes this, and carries a refusal back to it.
class MemoryMeter::Helpers {
 public:
  // Thread-safe. It throws nothing, and skips the task if another one has been refused.
  void Run(absl::FunctionRef<void()> task);
  // Call this on the call's own thread, once all the tasks have ended.
  void ThrowIfRefused() const;

 private:
  const ThreadState caller_ = thread;
  std::atomic<bool> refused_ = false;
  absl::Status refusal_;
};

// While this lives no refusal is thrown on this thread. It is for code that an exception would
// leave broken, such as protobuf's parser. The memory is still counted.
class MemoryMeter::NoThrow {
 public:
  NoThrow() = default;
  NoThrow(const NoThrow&) = delete;
  ~NoThrow() { thread.no_throw = outer_; }

 private:
  const bool outer_ = std::exchange(thread.no_throw, true);
};

// While this lives, what this thread allocates and frees is not the call's. It is for memory that
// has a budget of its own, such as gRPC's or a snapshot's.
class MemoryMeter::Unmetered {
 public:
  Unmetered() = default;
  Unmetered(const Unmetered&) = delete;
  ~Unmetered() { thread = outer_; }

 private:
  const ThreadState outer_ = std::exchange(thread, {});
};

// Runs `body`, which returns a Status or a StatusOr. A refusal that it throws becomes the result.
template <typename Body>
auto Refusable(Body body) -> decltype(body()) {
  try {
    return body();
  } catch (const MemoryMeter::Refusal& refusal) {
    return refusal.status;
  }
}

}  // namespace sparseops
