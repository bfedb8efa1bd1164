#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "kernels/base/hash_map.h"
#include "kernels/base/status.h"
#include "server/durability/forgotten_ids.h"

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

// Remembers the ids of the latest changes, so that a repeated one is applied once, and refuses
// those that it has had to forget. Thread-safe.
//
// The clients' ids are MILLIS-PROCESS-COUNT. Other ids have a queue of their own, so that the
// clients' ids do not push them out.
class RequestLedger {
 public:
  // It is stored as it is.
  struct Entry {
    uint64_t hash[2];
    uint64_t fingerprint;
    uint64_t process;  // for an id of another form, its ForgottenIds::NumberOf
    int64_t count;     // 0 for an id of another form
    int64_t time;
    uint64_t names;        // as in Targets; 0 for an entry from format version 1
    int64_t newest_table;  // as in Targets
  };

  // The tables of a change. A table that is put in place later has a higher id.
  struct Targets {
    uint64_t names = 1;  // a hash
    int64_t oldest_table = 0;
    int64_t newest_table = 0;
    // None of them was imported, so they hold nothing of what was done to earlier tables.
    bool started_empty = false;
  };

  // Sole use of a request id. Unless MarkApplied is called, a repeat may try again.
  class Claim {
   public:
    // For a change without a request id.
    Claim() = default;
    Claim(Claim&& other) noexcept
        : ledger_(std::exchange(other.ledger_, nullptr)),
          id_(other.id_),
          entry_(other.entry_),
          earlier_(other.earlier_) {}
    ~Claim() { Settle(false); }

    bool has_id() const { return ledger_ != nullptr; }
    // Whether some change with this id has been applied.
    bool is_used() const { return earlier_.has_value(); }

    // Says what the change is, and returns whether these tables have had it already. Refuses an id
    // that was used for another change, or for tables that these may or may not descend from.
    absl::StatusOr<bool> IsRepeat(Fingerprint fingerprint, const Targets& targets);
    // For a change that makes its tables.
    void SetNewestTable(int64_t id) { entry_.newest_table = id; }

    // What MarkApplied would add: one entry or none.
    std::span<const Entry> pending() const { return {&entry_, has_id() ? 1U : 0U}; }
    void MarkApplied() { Settle(true); }

   private:
    friend class RequestLedger;
    void Settle(bool applied);

    RequestLedger* ledger_ = nullptr;  // null when there is nothing to settle
    std::string_view id_;
    Entry entry_ = {};
    std::optional<Entry> earlier_;
  };

  struct Contents {
    std::vector<Entry> applied;
    ForgottenIds::Contents forgotten;
  };

  // How many ids of each form fit beside tables of so many bytes.
  static size_t CapacityFor(int64_t memory) {
    return std::clamp<int64_t>(memory / 8192, 1000, 900'000);
  }

  // `budget` outlives it.
  RequestLedger(size_t capacity, MemoryBudget& budget)
      : capacity_(capacity), forgotten_(capacity / 8, budget) {}

  // Waits while another call holds the same id, which outlives the claim. It may be empty.
  absl::StatusOr<Claim> Begin(std::string_view request_id);

  size_t size() const;
  Contents Copy() const;

  // For recovery.
  void Add(std::span<const Entry> applied, const ForgottenIds::Contents& forgotten = {});

 private:
  using Id = std::pair<uint64_t, uint64_t>;
  static Id IdOf(const Entry* entry) { return {entry->hash[0], entry->hash[1]}; }

  // Hashes and compares entries by their ids.
  struct ById {
    size_t operator()(const Entry* entry) const { return absl::Hash<Id>()(IdOf(entry)); }
    bool operator()(const Entry* a, const Entry* b) const { return IdOf(a) == IdOf(b); }
  };

  bool IsForgotten(const Entry& entry) const;
  void Remember(const Entry& entry);

  const size_t capacity_;
  mutable absl::Mutex mutex_;
  absl::CondVar settled_;
  HashSet<Id> claimed_;
  std::deque<Entry> counted_;  // oldest first
  std::deque<Entry> others_;
  HashSet<const Entry*, ById, ById> applied_;  // in those two
  ForgottenIds forgotten_;
};

}  // namespace sparseops
