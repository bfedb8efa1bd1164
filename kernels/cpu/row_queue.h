#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "kernels/backend/device.h"

namespace sparseops::cpu {

// Yields the addresses of the rows of some Pool jobs, in order. A kernel that takes one bag's rows
// may read kLookahead addresses further without a bounds check, so it can prefetch across bags and
// tables.
//
// It lives on one thread's stack, and the jobs must outlive it.
class RowQueue {
 public:
  static constexpr int64_t kLookahead = 32;

  explicit RowQueue(std::span<const PoolJob> jobs) : jobs_(jobs) {}

  // Returns the next `count` addresses, which are valid until the next call. `count` must be at
  // most Stream::kMaxBagLength.
  [[gnu::always_inline]] const char* const* Take(int64_t count) {
    if (end_ - next_ < count + kLookahead) [[unlikely]] {
      Refill(count);
    }
    return std::exchange(next_, next_ + count);
  }

  // Skips to the rows that follow those of `job`, which must be an element of the queue's jobs.
  void StartAfter(const PoolJob& job) {
    jobs_ = {&job + 1, jobs_.data() + jobs_.size()};
    queued_ = 0;
    next_ = end_;
  }

 private:
  // A refill is short, so that earlier prefetches keep the memory system busy while it runs.
  static constexpr int64_t kRowsPerRefill = 128;
  static_assert(kRowsPerRefill <= Stream::kMaxBagLength);

  [[gnu::noinline]] void Refill(int64_t count) {
    const char** const full = rows_.data() + std::max(count, kRowsPerRefill) + kLookahead;
    const char** to = next_ == rows_.data() ? end_ : std::copy(next_, end_, rows_.data());
    while (to < full && !jobs_.empty()) {
      const RowList rows = jobs_.front().rows;
      const int64_t first = queued_;
      const int64_t last = std::min(rows.size(), first + (full - to));
      if (rows.ids() == nullptr) {
        for (int64_t i = first; i < last; ++i) *to++ = rows.layout().Row<char>(i);
      } else {
        for (int64_t i = first; i < last; ++i) *to++ = rows.layout().Row<char>(rows.ids()[i]);
      }
      queued_ = last < rows.size() ? last : 0;
      if (last == rows.size()) jobs_ = jobs_.subspan(1);
    }
    std::fill(to, full, reinterpret_cast<const char*>(this));  // pads with a cached address
    next_ = rows_.data();
    end_ = full;
  }

  std::span<const PoolJob> jobs_;  // the jobs that still have rows to queue
  int64_t queued_ = 0;             // how many rows of the first job have been queued
  std::array<const char*, Stream::kMaxBagLength + kLookahead> rows_;
  const char** next_ = rows_.data();
  const char** end_ = rows_.data();
};

}  // namespace sparseops::cpu
