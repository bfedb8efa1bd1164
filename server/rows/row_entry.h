// What a keyed table's index holds for a key: the address of its record, and in the 16 bits that
// no address uses, about when the row last changed. So a table knows which rows are old before it
// is first given a max_rows, at no cost in memory.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace sparseops {

inline constexpr int kAddressBits = 48;

// A table's clock as a 16-bit float. It keeps the order of times that differ by a thousandth.
inline uint16_t CoarseTime(int64_t clock) {
  const int shift = std::max<int>(std::bit_width<uint64_t>(clock), 11) - 11;
  return static_cast<uint16_t>((shift << 10) + (clock >> shift));
}

inline int64_t RowEntry(int64_t address, uint16_t changed) {
  return static_cast<int64_t>(uint64_t{changed} << kAddressBits) | address;
}
inline int64_t AddressIn(int64_t entry) { return entry & ((int64_t{1} << kAddressBits) - 1); }
inline uint16_t CoarseTimeIn(int64_t entry) { return static_cast<uint64_t>(entry) >> kAddressBits; }

}  // namespace sparseops
