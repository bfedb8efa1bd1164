#pragma once

#include <cstdint>
#include <string_view>

namespace sparseops::client {

// The key that a string stands for: XXH3-64 of its bytes with seed 0, as the int64 with the same
// bits. Stored tables depend on it, so it must never change.
int64_t HashKey(std::string_view text);

}  // namespace sparseops::client
