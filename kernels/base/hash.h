#pragma once

#include <cstdint>
#include <random>

namespace sparseops {

// A bijection in which every input bit reaches every output bit (SplitMix64's constants).
// Initial rows are drawn from it, so it must never change.
inline uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// Spreads keys over the slots of a hash table. Each instance has its own secret seed, so no set of
// keys, nor the order of another table, can make its probes long. No result depends on the seed.
class SlotHash {
 public:
  SlotHash() {
    thread_local uint64_t state = uint64_t{std::random_device()()} << 32;
    seed_ = Mix(++state);
  }

  uint64_t operator()(int64_t key, uint64_t buckets) const {
    return static_cast<uint64_t>((__uint128_t{Mix(key ^ seed_)} * buckets) >> 64);
  }

 private:
  uint64_t seed_;
};

}  // namespace sparseops
