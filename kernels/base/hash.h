// Hash functions for 64-bit keys.
#pragma once

#include <cstdint>
#include <random>

namespace sparseops {

// A bijection in which every input bit affects every output bit (the finalizer of SplitMix64).
// Initial rows, stochastic rounding and the assignment of keys to shards derive from it, so it must
// never change.
inline uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// Maps keys to the buckets of a hash table. Each instance has its own random seed, so neither
// chosen keys nor keys in the order of another table can cause long probe sequences. No result of a
// call depends on the seed. An instance is immutable, so threads may share it.
class BucketHash {
 public:
  BucketHash() {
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
