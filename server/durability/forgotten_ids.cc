#include "server/durability/forgotten_ids.h"

#include <xxhash.h>

#include <algorithm>
#include <charconv>

#include "kernels/base/status.h"

namespace sparseops {

uint64_t ForgottenIds::NumberOf(std::string_view id) {
  constexpr std::string_view kDigits = "0123456789";
  constexpr size_t kMaxDigits = 18;
  const size_t end = id.find_last_of(kDigits) + 1;  // It is 0 if there is no digit.
  size_t start = end == 0 ? 0 : id.find_last_not_of(kDigits, end - 1) + 1;
  // Leading zeros count as text, since "07" is another id than "7".
  while (end - start > kMaxDigits || (end - start > 1 && id[start] == '0')) ++start;
  uint64_t number = 0;
  std::from_chars(id.data() + start, id.data() + end, number);
  const uint64_t before = XXH3_64bits_withSeed(id.data(), start, end > 0 ? 1 : 0);
  return XXH3_64bits_withSeed(id.data() + end, id.size() - end, before) + number;
}

bool ForgottenIds::Contains(const Process& id) const {
  const auto known = processes_.find(id.process);
  return id.time <= time_ || (known != processes_.end() && id.count <= known->second.count);
}

bool ForgottenIds::Contains(uint64_t number) const {
  const auto next = runs_.upper_bound(number);
  return next != runs_.begin() && std::prev(next)->second >= number;
}

absl::Status ForgottenIds::Reserve() {
  constexpr int64_t kRunBytes = 40;  // This covers the tree and a snapshot's copy.
  constexpr int64_t kStep = 64 << 10;
  const int64_t needed = std::ssize(runs_) * kRunBytes / kStep * kStep;
  if (needed <= charged_) return absl::OkStatus();
  RETURN_IF_ERROR(Within("old request ids that do not count up (those of new_request_id do)",
                         budget_.Reserve(needed - charged_)));
  charged_ = needed;
  return absl::OkStatus();
}

void ForgottenIds::Add(const Process& id) {
  Process& known = processes_[id.process];
  known = {id.process, std::max(known.count, id.count), std::max(known.time, id.time)};
  if (processes_.size() <= max_processes_) return;

  // There are too many processes. It drops the older half, and from now on goes by the time in
  // their ids.
  std::vector<int64_t> times;
  for (const auto& [number, process] : processes_) times.push_back(process.time);
  const auto middle = times.begin() + (std::ssize(times) - 1) / 2;
  std::ranges::nth_element(times, middle);
  time_ = std::max(time_, *middle);
  absl::erase_if(processes_, [&](const auto& other) { return other.second.time <= *middle; });
}

void ForgottenIds::Add(Run run) {
  if (Contains(run.first)) return;
  if (const auto after = runs_.find(run.last + 1); after != runs_.end() && run.last != UINT64_MAX) {
    run.last = after->second;
    runs_.erase(after);
  }
  const bool continues = run.first != 0 && Contains(run.first - 1);
  runs_[continues ? std::prev(runs_.upper_bound(run.first))->first : run.first] = run.last;
}

ForgottenIds::Contents ForgottenIds::Copy() const {
  Contents contents = {.time = time_};
  for (const auto& [number, process] : processes_) contents.processes.push_back(process);
  contents.runs.reserve(runs_.size());
  for (const auto& [first, last] : runs_) contents.runs.push_back({first, last});
  return contents;
}

void ForgottenIds::Add(const Contents& contents) {
  time_ = std::max(time_, contents.time);
  for (const Process& process : contents.processes) Add(process);
  for (const Run& run : contents.runs) Add(run);
}

}  // namespace sparseops
