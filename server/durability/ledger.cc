#include "server/durability/ledger.h"

#include <xxhash.h>
// This picks AVX2 or AVX-512 at run time, which matters because every gradient is hashed.
#if __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif
#include <immintrin.h>

#include <algorithm>
#include <charconv>

#include "kernels/base/memory_meter.h"

namespace sparseops {
namespace {

// Removes a number, and the dash after it, from the front of `text`. Returns false if it is not a
// number, or does not have the given count of `digits`.
template <typename T>
bool Take(std::string_view& text, T& number, int base, std::optional<size_t> digits = {}) {
  const std::string_view part = text.substr(0, text.find('-'));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  const auto [end, error] = std::from_chars(part.begin(), part.end(), number, base);
  return error == std::errc() && end == part.end() && part.size() == digits.value_or(part.size());
}

RequestLedger::Entry Parse(std::string_view id) {
  const XXH128_hash_t hash = XXH3_128bits(id.data(), id.size());
  const RequestLedger::Entry other = {.hash = {hash.high64, hash.low64}};
  RequestLedger::Entry entry = other;
  std::string_view rest = id;
  const bool has_form = Take(rest, entry.time, 10) && Take(rest, entry.process, 16, 16) &&
                        rest.find('-') == rest.npos && Take(rest, entry.count, 10);
  if (has_form && entry.count > 0) return entry;
  entry = other;
  entry.process = ForgottenIds::NumberOf(id);
  return entry;
}

// xxHash leaves data in the upper halves of the AVX registers. Until they are cleared, every SSE
// instruction on this thread waits for the one before it, and plain loops run at half their speed.
[[gnu::target("avx")]] void ClearUpperRegisters() { _mm256_zeroupper(); }

}  // namespace

Fingerprint& Fingerprint::Add(const void* data, size_t bytes) {
  value_ = XXH3_64bits_withSeed(data, bytes, value_);
  if (__builtin_cpu_supports("avx")) ClearUpperRegisters();
  return *this;
}

bool RequestLedger::IsForgotten(const Entry& entry) const {
  if (entry.count != 0) return forgotten_.Contains({entry.process, entry.count, entry.time});
  // Format version 1 kept no number for such an id, so its hash stands in for one.
  return forgotten_.Contains(entry.process) || forgotten_.Contains(entry.hash[0]);
}

absl::StatusOr<RequestLedger::Claim> RequestLedger::Begin(std::string_view request_id) {
  Claim claim;
  if (request_id.empty()) return claim;
  if (request_id.size() > kMaxRequestIdBytes) {
    return Invalid("request_id has ", request_id.size(), " bytes; the limit is ",
                   kMaxRequestIdBytes);
  }
  claim.id_ = request_id;
  const Entry& entry = claim.entry_ = Parse(request_id);
  const absl::MutexLock lock(&mutex_);
  while (claimed_.contains(IdOf(&entry))) settled_.Wait(&mutex_);
  if (const auto earlier = applied_.find(&entry); earlier != applied_.end()) {
    claim.earlier_ = **earlier;
  } else if (IsForgotten(entry)) {
    return absl::AbortedError(Cat("request_id ", Quoted(request_id), " is older than the last ",
                                  capacity_, " changes, so it may have been applied already"));
  } else if (entry.count == 0) {
    RETURN_IF_ERROR(forgotten_.Reserve());
  }
  const MemoryMeter::Unmetered outlives_the_call;
  claimed_.insert(IdOf(&entry));
  claim.ledger_ = this;
  return claim;
}

absl::StatusOr<bool> RequestLedger::Claim::IsRepeat(Fingerprint fingerprint,
                                                    const Targets& targets) {
  entry_.fingerprint = fingerprint.value();
  entry_.names = targets.names;
  entry_.newest_table = targets.newest_table;
  if (!earlier_) return false;

  const bool is_same = earlier_->fingerprint == entry_.fingerprint;
  if ((is_same || earlier_->names == targets.names) &&
      targets.newest_table > earlier_->newest_table) {
    // A job that makes up its ids may run again, with the same ids, on new and empty tables. Our
    // clients never use an id again.
    const bool all_new = targets.oldest_table > earlier_->newest_table;
    if (all_new && targets.started_empty && entry_.count == 0) return false;
    return absl::FailedPreconditionError(
        Cat("request_id ", Quoted(id_),
            " was applied to a table that has since been dropped or replaced; to make the change "
            "now, give it a new id"));
  }
  if (is_same) return true;
  if (earlier_->names == 0) {
    return absl::AbortedError(Cat("request_id ", Quoted(id_),
                                  " was applied by an earlier release, perhaps to this change"));
  }
  return Invalid("request_id ", Quoted(id_), " was used for a different change");
}

void RequestLedger::Claim::Settle(bool applied) {
  RequestLedger* ledger = std::exchange(ledger_, nullptr);
  if (ledger == nullptr) return;
  const MemoryMeter::Unmetered outlives_the_call;
  const absl::MutexLock lock(&ledger->mutex_);
  ledger->claimed_.erase(IdOf(&entry_));
  ledger->settled_.SignalAll();
  if (applied) ledger->Remember(entry_);
}

void RequestLedger::Remember(const Entry& entry) {
  std::deque<Entry>& queue = entry.count != 0 ? counted_ : others_;
  applied_.erase(&entry);  // The id may have been used for an earlier table.
  applied_.insert(&queue.emplace_back(entry));
  if (queue.size() <= capacity_) return;

  const Entry& oldest = queue.front();
  if (const auto latest = applied_.find(&oldest); latest != applied_.end() && *latest == &oldest) {
    applied_.erase(latest);
  }
  if (oldest.count != 0) {
    forgotten_.Add(ForgottenIds::Process{oldest.process, oldest.count, oldest.time});
  } else {
    const uint64_t number = oldest.names != 0 ? oldest.process : oldest.hash[0];
    forgotten_.Add(ForgottenIds::Run{number, number});
  }
  queue.pop_front();
}

size_t RequestLedger::size() const {
  const absl::MutexLock lock(&mutex_);
  return applied_.size();
}

RequestLedger::Contents RequestLedger::Copy() const {
  const absl::MutexLock lock(&mutex_);
  Contents contents = {.forgotten = forgotten_.Copy()};
  contents.applied.reserve(counted_.size() + others_.size());
  for (const auto* queue : {&counted_, &others_}) {
    contents.applied.insert(contents.applied.end(), queue->begin(), queue->end());
  }
  return contents;
}

void RequestLedger::Add(std::span<const Entry> applied, const ForgottenIds::Contents& forgotten) {
  const absl::MutexLock lock(&mutex_);
  forgotten_.Add(forgotten);
  for (const Entry& entry : applied) Remember(entry);
}

}  // namespace sparseops
