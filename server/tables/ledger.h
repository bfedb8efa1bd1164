#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "kernels/core/hash_map.h"
#include "kernels/core/status.h"

namespace sparseops {

inline constexpr size_t kMaxRequestIdBytes = 128;

// A hash that tells one change from another, so that a request id used for both is noticed.
class Fingerprint {
 public:
  Fingerprint& Add(std::string_view text) { return Add(text.data(), text.size()); }
  Fingerprint& Add(const void* data, size_t bytes);
  uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 0;
};

// Remembers the ids of the latest changes, so that a repeated one is applied once. Thread-safe.
//
// The clients' ids are MILLIS-PROCESS-COUNT. For each process it keeps the highest count that it
// has forgotten, so it can refuse a repeat that is too old without trusting anybody's clock. Other
// ids give no such clue; they have a queue of their own, so that the clients' ids do not push them
// out.
class RequestLedger {
 public:
  // These two are stored as they are.
  struct Entry {
    uint64_t hash[2];
    uint64_t fingerprint;
    uint64_t process;
    int64_t count;  // 0 for an id of another form
    int64_t time;
  };
  struct Forgotten {
    uint64_t process;
    int64_t count;
    int64_t time;
  };

  // The right to apply a change. Unless MarkApplied is called, a repeat may try again.
  class Claim {
   public:
    // For a change without a request id.
    Claim() = default;
    Claim(Claim&& other) noexcept
        : ledger_(std::exchange(other.ledger_, nullptr)),
          entry_(other.entry_),
          repeat_(other.repeat_) {}
    ~Claim() { Settle(false); }

    // The change has been applied before, and must not be again.
    bool is_repeat() const { return repeat_; }
    // What MarkApplied would add: one entry or none.
    std::span<const Entry> pending() const { return {&entry_, ledger_ != nullptr ? 1U : 0U}; }
    void MarkApplied() { Settle(true); }

   private:
    friend class RequestLedger;
    Claim(RequestLedger* ledger, Entry entry)
        : ledger_(ledger), entry_(entry), repeat_(ledger == nullptr) {}
    void Settle(bool applied);

    RequestLedger* ledger_ = nullptr;  // null when there is nothing to settle
    Entry entry_ = {};
    bool repeat_ = false;
  };

  struct Contents {
    std::vector<Entry> applied;
    std::vector<Forgotten> forgotten;
    int64_t forgotten_time;
  };

  static constexpr size_t kCapacity = 900'000;
  explicit RequestLedger(size_t capacity = kCapacity) : capacity_(capacity) {}

  // Waits while another call holds the same id. An empty id is never a repeat.
  absl::StatusOr<Claim> Begin(std::string_view request_id, Fingerprint fingerprint);

  size_t size() const;
  Contents Copy() const;
  // For recovery.
  void Add(std::span<const Entry> applied, std::span<const Forgotten> forgotten = {},
           int64_t forgotten_time = -1);

 private:
  using Id = std::pair<uint64_t, uint64_t>;
  struct State {
    uint64_t fingerprint;
    bool applied;
  };

  static Id IdOf(const Entry& entry) { return {entry.hash[0], entry.hash[1]}; }
  bool IsTooOld(const Entry& entry) const;
  void Remember(const Entry& entry);
  void Forget(const Entry& entry);

  const size_t capacity_;
  mutable absl::Mutex mutex_;
  absl::CondVar settled_;
  HashMap<Id, State> states_;
  std::deque<Entry> counted_;  // oldest first
  std::deque<Entry> others_;
  HashMap<uint64_t, Forgotten> forgotten_;  // by process
  int64_t forgotten_time_ = -1;  // the latest of the processes that it has dropped as well
};

}  // namespace sparseops
