#pragma once

#include <cstdint>
#include <string_view>

namespace sparseops {

// The access that a method needs, or that a token gives. Each level includes those before it.
enum class Access : uint8_t { kAnyone, kRead, kWrite, kAdmin };

constexpr std::string_view ToString(Access access) {
  constexpr std::string_view kNames[] = {"anyone", "read", "write", "admin"};
  return kNames[static_cast<int>(access)];
}

}  // namespace sparseops
