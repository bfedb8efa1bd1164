#include "server/tables/ledger.h"
#include "kernels/core/memory_meter.h"

#include <xxhash.h>

#include <algorithm>
#include <charconv>

namespace sparseops {
namespace {

// Takes a number of `digits` digits, or of any length, and the dash or the end after it.
template <typename T>
bool Take(std::string_view& text, T& number, int base, std::optional<size_t> digits = {}) {
  const std::string_view part = text.substr(0, text.find('-'));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  const auto [end, error] = std::from_chars(part.begin(), part.end(), number, base);
  return error == std::errc() && end == part.end() && part.size() == digits.value_or(part.size());
}

RequestLedger::Entry Parse(std::string_view id, Fingerprint fingerprint) {
  const XXH128_hash_t hash = XXH3_128bits(id.data(), id.size());
  const RequestLedger::Entry other = {{hash.high64, hash.low64}, fingerprint.value()};
  RequestLedger::Entry counted = other;
  const bool has_form = Take(id, counted.time, 10) && Take(id, counted.process, 16, 16) &&
                        id.find('-') == id.npos && Take(id, counted.count, 10);
  return has_form ? counted : other;
}

}  // namespace

Fingerprint& Fingerprint::Add(const void* data, size_t bytes) {
  value_ = XXH3_64bits_withSeed(data, bytes, value_);
  return *this;
}

bool RequestLedger::IsTooOld(const Entry& entry) const {
  if (entry.count == 0) return false;
  const auto process = forgotten_.find(entry.process);
  return entry.time <= forgotten_time_ ||
         (process != forgotten_.end() && entry.count <= process->second.count);
}

absl::StatusOr<RequestLedger::Claim> RequestLedger::Begin(std::string_view request_id,
                                                          Fingerprint fingerprint) {
  if (request_id.empty()) return Claim();
  if (request_id.size() > kMaxRequestIdBytes) {
    return Invalid("request_id has ", request_id.size(), " bytes; the limit is ",
                   kMaxRequestIdBytes);
  }
  const Entry entry = Parse(request_id, fingerprint);
  const absl::MutexLock lock(&mutex_);
  for (auto known = states_.find(IdOf(entry)); known != states_.end();
       known = states_.find(IdOf(entry))) {
    if (known->second.fingerprint != entry.fingerprint) {
      return Invalid("request_id ", Quoted(request_id), " was used for a different change");
    }
    if (known->second.applied) return Claim(nullptr, entry);
    settled_.Wait(&mutex_);
  }
  if (IsTooOld(entry)) {
    return absl::AbortedError(Cat("request_id ", Quoted(request_id), " is older than the last ",
                                  capacity_, " changes, so it may have been applied already"));
  }
  const MemoryMeter::Unmetered outlives_the_call;
  states_.emplace(IdOf(entry), State{entry.fingerprint, false});
  return Claim(this, entry);
}

void RequestLedger::Claim::Settle(bool applied) {
  RequestLedger* ledger = std::exchange(ledger_, nullptr);
  if (ledger == nullptr) return;
  const absl::MutexLock lock(&ledger->mutex_);
  applied ? ledger->Remember(entry_) : void(ledger->states_.erase(IdOf(entry_)));
  ledger->settled_.SignalAll();
}

void RequestLedger::Remember(const Entry& entry) {
  states_[IdOf(entry)] = {entry.fingerprint, true};
  std::deque<Entry>& queue = entry.count != 0 ? counted_ : others_;
  queue.push_back(entry);
  if (queue.size() <= capacity_) return;
  Forget(queue.front());
  queue.pop_front();
}

void RequestLedger::Forget(const Entry& entry) {
  states_.erase(IdOf(entry));
  if (entry.count == 0) return;
  Forgotten& process = forgotten_[entry.process];
  process = {entry.process, std::max(process.count, entry.count),
             std::max(process.time, entry.time)};
  if (forgotten_.size() <= capacity_ / 8) return;

  // Only after so many processes does it fall back on their clocks, for the older half.
  std::vector<int64_t> times;
  for (const auto& [id, other] : forgotten_) times.push_back(other.time);
  const auto middle = times.begin() + (std::ssize(times) - 1) / 2;
  std::ranges::nth_element(times, middle);
  forgotten_time_ = std::max(forgotten_time_, *middle);
  absl::erase_if(forgotten_, [&](const auto& other) { return other.second.time <= *middle; });
}

size_t RequestLedger::size() const {
  const absl::MutexLock lock(&mutex_);
  return states_.size();
}

RequestLedger::Contents RequestLedger::Copy() const {
  const absl::MutexLock lock(&mutex_);
  Contents contents = {.forgotten_time = forgotten_time_};
  contents.applied.reserve(counted_.size() + others_.size());
  for (const auto* queue : {&counted_, &others_}) {
    contents.applied.insert(contents.applied.end(), queue->begin(), queue->end());
  }
  for (const auto& [id, process] : forgotten_) contents.forgotten.push_back(process);
  return contents;
}

void RequestLedger::Add(std::span<const Entry> applied, std::span<const Forgotten> forgotten,
                        int64_t forgotten_time) {
  const absl::MutexLock lock(&mutex_);
  forgotten_time_ = std::max(forgotten_time_, forgotten_time);
  for (const Forgotten& process : forgotten) forgotten_[process.process] = process;
  for (const Entry& entry : applied) Remember(entry);
}

}  // namespace sparseops
