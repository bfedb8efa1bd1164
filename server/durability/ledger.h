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

// Remembers the request ids of the latest changes, so that a repeated change is applied only once.
// It refuses an id that it has had to forget. It is thread-safe, and outlives its claims.
//
// Our clients make ids of the form MILLIS-PROCESS-COUNT. Ids of other forms have a queue of their
// own, so that the clients' ids do not push them out.
class RequestLedger {
 public:
  // One applied request. Its bytes are stored, so its layout must not change.
  struct Entry {
    uint64_t hash[2];
    uint64_t fingerprint;
    uint64_t process;  // For an id of another form, it is ForgottenIds::NumberOf the id.
    int64_t count;     // It is 0 for an id of another form.
    int64_t time;
    uint64_t names;        // It comes from Targets, and is 0 in an entry from format version 1.
    int64_t newest_table;  // It comes from Targets.
  };

  // Describes the tables that a change goes to. The oldest and the newest are given by
  // TableHistory::named.
  struct Targets {
    uint64_t names = 1;  // This is a hash of their names.
    int64_t oldest_table = 0;
    int64_t newest_table = 0;
    // It is true if none was imported or renamed, so that they hold nothing from earlier tables.
    bool started_empty = false;
  };

  // Gives one call the sole use of a request id. If it ends without MarkApplied, a repeat of the
  // request may try again.
  class Claim {
   public:
    // Makes the claim of a change that has no request id.
    Claim() = default;
    Claim(Claim&& other) noexcept
        : ledger_(std::exchange(other.ledger_, nullptr)),
          id_(other.id_),
          entry_(other.entry_),
          earlier_(other.earlier_) {}
    ~Claim() { Settle(false); }

    bool has_id() const { return ledger_ != nullptr; }
    // Returns whether some change with this id has been applied.
    bool is_used() const { return earlier_.has_value(); }

    // Notes what the change is, and returns whether these tables have already had it. Refuses an id
    // that was used for another change, or for earlier tables whose contents these may have
    // inherited.
    absl::StatusOr<bool> IsRepeat(Fingerprint fingerprint, const Targets& targets);
    // A change that creates tables calls this once they have their ids.
    void SetNewestTable(int64_t id) { entry_.newest_table = id; }

    // Returns the entry that MarkApplied would add, if there is one.
    std::span<const Entry> pending() const { return {&entry_, has_id() ? 1U : 0U}; }
    void MarkApplied() { Settle(true); }

   private:
    friend class RequestLedger;
    void Settle(bool applied);

    RequestLedger* ledger_ = nullptr;  // It is null when there is nothing to settle.
    std::string_view id_;
    Entry entry_ = {};
    std::optional<Entry> earlier_;
  };

  struct Contents {
    std::vector<Entry> applied;
    ForgottenIds::Contents forgotten;
  };

  // Returns how many ids of each form to remember, under this memory limit.
  static size_t CapacityFor(int64_t memory) {
    return std::clamp<int64_t>(memory / 8192, 1000, 900'000);
  }

  // `budget` outlives it.
  RequestLedger(size_t capacity, MemoryBudget& budget)
      : capacity_(capacity), forgotten_(capacity / 8, budget) {}

  // Claims a request id, waiting while another call holds it. The id may be empty, and outlives the
  // claim.
  absl::StatusOr<Claim> Begin(std::string_view request_id);

  size_t size() const;
  Contents Copy() const;

  // Adds requests that were read from a snapshot or the log.
  void Add(std::span<const Entry> applied, const ForgottenIds::Contents& forgotten = {});

 private:
  using Id = std::pair<uint64_t, uint64_t>;
  static Id IdOf(const Entry* entry) { return {entry->hash[0], entry->hash[1]}; }

  // Hashes and compares entries by their ids.
  struct ById {
    size_t operator()(const Entry* entry) const { return absl::Hash<Id>()(IdOf(entry)); }
    bool operator()(const Entry* a, const Entry* b) const { return IdOf(a) == IdOf(b); }
  };

  bool IsForgotten(const Entry& entry) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Remember(const Entry& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t capacity_;
  mutable absl::Mutex mutex_;
  absl::CondVar settled_;
  HashSet<Id> claimed_ ABSL_GUARDED_BY(mutex_);
  // The applied requests with our clients' ids and with other ids, oldest first, and an index of
  // both.
  std::deque<Entry> counted_ ABSL_GUARDED_BY(mutex_);
  std::deque<Entry> others_ ABSL_GUARDED_BY(mutex_);
  HashSet<const Entry*, ById, ById> applied_ ABSL_GUARDED_BY(mutex_);
  ForgottenIds forgotten_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sparseops
