#pragma once

#include <atomic>
#include <cstdint>

namespace sparseops {

// Holds the largest value that it has been given, starting from 0. It is thread-safe.
class HighWaterMark {
 public:
  void Raise(int64_t value) {
    for (int64_t old = value_; old < value && !value_.compare_exchange_weak(old, value);) {
    }
  }
  int64_t get() const { return value_; }

 private:
  std::atomic<int64_t> value_ = 0;
};

}  // namespace sparseops
