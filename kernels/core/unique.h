#pragma once

#include <cstdint>
#include <span>

#include "kernels/base/buffer.h"
#include "kernels/base/status.h"

namespace sparseops {

// Far above what a message can carry; it lets positions be 32 bits wide.
inline constexpr int64_t kMaxUniqueKeys = INT32_MAX;

struct UniqueKeys {
  Buffer<int64_t> values;    // in order of first occurrence
  Buffer<int64_t> counts;    // of each value
  Buffer<uint32_t> inverse;  // keys[i] == values[inverse[i]]
};

// Takes at most kMaxUniqueKeys keys.
UniqueKeys Unique(std::span<const int64_t> keys);
// The same, unless the call is interrupted.
absl::StatusOr<UniqueKeys> TryUnique(std::span<const int64_t> keys);

}  // namespace sparseops
