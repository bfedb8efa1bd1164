// Finds the distinct keys of a list.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/base/buffer.h"
#include "kernels/base/status.h"

namespace sparseops {

// This limit lets positions be 32 bits wide. It is far more than a message can carry.
inline constexpr int64_t kMaxUniqueKeys = INT32_MAX;

struct UniqueKeys {
  Buffer<int64_t> values;    // in order of first occurrence
  Buffer<int64_t> counts;    // how often each value occurs
  Buffer<uint32_t> inverse;  // keys[i] == values[inverse[i]]
};

// Takes at most kMaxUniqueKeys keys, and always runs to the end.
UniqueKeys Unique(std::span<const int64_t> keys);
// Like Unique, but returns an error if the call is interrupted (see WorkScope).
absl::StatusOr<UniqueKeys> TryUnique(std::span<const int64_t> keys);

}  // namespace sparseops
