// Counts a call's memory where it is allocated, and refuses it before it is touched.
//
// Tensor::Allocate returns a refusal. A Buffer, and any large allocation by the server's operator
// new, throws one, and Refusable turns that into a status. Small allocations by operator new are
// only counted, so nothing is thrown from a destructor or an error path; the next allocation of the
// other kinds is refused in their place.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <new>
#include <utility>

#include "absl/functional/function_ref.h"
#include "kernels/base/status.h"

namespace sparseops {

// Meters the thread that makes it, and the workers that help that thread, until it is destroyed.
// On other threads the static functions refuse nothing.
class MemoryMeter {
 public:
  // A thread allocates or frees this much before it tells the account.
  static constexpr int64_t kBatchBytes = 64 << 10;

  // Where a call's memory comes from.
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

  // For allocators. Count is told of every allocation, and of every release with a minus sign.
  static void Count(int64_t bytes) { thread.untold += bytes; }
  // Comes before an allocation of `bytes` that may be refused.
  static absl::Status Admit(int64_t bytes) {
    return FitsBatch(bytes) ? absl::OkStatus() : Settle(bytes);
  }
  // The same, but throws a Refusal.
  static void Require(int64_t bytes) {
    if (!FitsBatch(bytes)) SettleOrThrow(bytes);
  }

  // Sets aside memory that the call will allocate after StopRefusing.
  static absl::Status SetAside(int64_t bytes);
  // A change is about to be made, so the rest of the call is counted but never refused.
  static void StopRefusing();

 private:
  struct Thread {
    MemoryMeter* meter;
    int64_t untold;
    bool no_throw;
  };

  static bool FitsBatch(int64_t bytes) {
    const bool is_admitted = thread.untold == -bytes;
    return is_admitted || (thread.untold >= -kBatchBytes && bytes <= kBatchBytes - thread.untold);
  }
  static absl::Status Settle(int64_t bytes);
  static void SettleOrThrow(int64_t bytes);
  absl::Status Add(int64_t untold, int64_t wanted);

  static inline constinit thread_local Thread thread = {};

  Account& account_;
  const Thread outer_;
  std::mutex mutex_;
  int64_t held_ = 0;
  int64_t set_aside_ = 0;
  int64_t least_ = 0;  // what the account keeps once nothing is refused
  bool refuses_ = true;
};

// Meters tasks on any thread as part of the call that makes this, and carries a refusal back to it.
class MemoryMeter::Helpers {
 public:
  // Throws nothing, and skips the task if another one has been refused.
  void Run(absl::FunctionRef<void()> task);
  // On the call's own thread, once all the tasks have ended.
  void ThrowIfRefused() const;

 private:
  const Thread caller_ = thread;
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
  const Thread outer_ = std::exchange(thread, {});
};

// Gives what `body` gives, which is a Status or a StatusOr, or else the refusal that it throws.
template <typename Body>
auto Refusable(Body body) -> decltype(body()) {
  try {
    return body();
  } catch (const MemoryMeter::Refusal& refusal) {
    return refusal.status;
  }
}

}  // namespace sparseops
