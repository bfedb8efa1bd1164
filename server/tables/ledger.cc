#include "server/tables/ledger.h"

#include <xxhash.h>

namespace sparseops {

Fingerprint& Fingerprint::Add(const void* data, size_t bytes) {
  value_ = XXH3_64bits_withSeed(data, bytes, value_);
  return *this;
}

absl::StatusOr<RequestLedger::Claim> RequestLedger::Begin(std::string_view request_id,
                                                          Fingerprint fingerprint) {
  if (request_id.empty()) return Claim();
  if (request_id.size() > kMaxRequestIdBytes) {
    return Invalid("request_id has ", request_id.size(), " bytes; the limit is ",
                   kMaxRequestIdBytes);
  }
  const XXH128_hash_t hash = XXH3_128bits(request_id.data(), request_id.size());
  const Id id = {hash.high64, hash.low64};
  const absl::MutexLock lock(&mutex_);
  while (true) {
    const auto [entry, is_new] = entries_.emplace(id, Entry{fingerprint.value(), false});
    if (is_new) return Claim(this, id, false);
    if (entry->second.fingerprint != fingerprint.value()) {
      return Invalid("request_id ", Quoted(request_id), " was used for a different change");
    }
    if (entry->second.applied) return Claim(nullptr, id, true);
    settled_.Wait(&mutex_);
  }
}

void RequestLedger::Claim::Settle(bool applied) {
  RequestLedger* ledger = std::exchange(ledger_, nullptr);
  if (ledger == nullptr) return;
  const absl::MutexLock lock(&ledger->mutex_);
  if (applied) {
    ledger->entries_.at(id_).applied = true;
    ledger->applied_.push_back(id_);
    if (ledger->applied_.size() > ledger->capacity_) {
      ledger->entries_.erase(ledger->applied_.front());
      ledger->applied_.pop_front();
    }
  } else {
    ledger->entries_.erase(id_);
  }
  ledger->settled_.SignalAll();
}

}  // namespace sparseops
