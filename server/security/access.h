#pragma once

#include <cstdint>
#include <string_view>

namespace sparseops {

// What a method needs, or a token gives. Each level includes those before it.
enum class Access : uint8_t { kAnyone, kRead, kWrite, kAdmin };

constexpr std::string_view ToString(Access access) {
  constexpr std::string_view kNames[] = {"anyone", "read", "write", "admin"};
  return kNames[static_cast<int>(access)];
}

}  // namespace sparseops
