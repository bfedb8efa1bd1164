#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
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
class RequestLedger {
  using Id = std::pair<uint64_t, uint64_t>;

 public:
  // The right to apply a change. Unless MarkApplied is called, a repeat may try again.
  class Claim {
   public:
    // For a change without a request id.
    Claim() = default;
    Claim(Claim&& other) noexcept
        : ledger_(std::exchange(other.ledger_, nullptr)),
          id_(std::move(other.id_)),
          repeat_(other.repeat_) {}
    ~Claim() { Settle(false); }

    // The change has been applied before, and must not be again.
    bool is_repeat() const { return repeat_; }
    void MarkApplied() { Settle(true); }

   private:
    friend class RequestLedger;
    Claim(RequestLedger* ledger, Id id, bool repeat)
        : ledger_(ledger), id_(std::move(id)), repeat_(repeat) {}
    void Settle(bool applied);

    RequestLedger* ledger_ = nullptr;  // null when there is nothing to settle
    Id id_;
    bool repeat_ = false;
  };

  explicit RequestLedger(size_t capacity = 900'000) : capacity_(capacity) {}

  // Waits while another call holds the same id. An empty id is never a repeat.
  absl::StatusOr<Claim> Begin(std::string_view request_id, Fingerprint fingerprint);

 private:
  struct Entry {
    uint64_t fingerprint;
    bool applied;
  };

  const size_t capacity_;
  absl::Mutex mutex_;
  absl::CondVar settled_;
  absl::flat_hash_map<Id, Entry> entries_;
  std::deque<Id> applied_;  // oldest first
};

}  // namespace sparseops
