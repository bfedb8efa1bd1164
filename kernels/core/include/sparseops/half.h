// The 16-bit floats. They are storage only: all arithmetic is done in float.
#pragma once

#include <cstdint>
#include <cstring>

#include "sparseops/host_device.h"

namespace sparseops {

template <typename To, typename From>
SPARSEOPS_HD To CopyBits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

struct Float16 {
  uint16_t bits;

  Float16() = default;

  // Rounds to nearest, ties to even.
  SPARSEOPS_HD explicit Float16(float value) {
    const uint32_t sign = (CopyBits<uint32_t>(value) >> 16) & 0x8000;
    const uint32_t magnitude = CopyBits<uint32_t>(value) & 0x7fffffff;
    uint32_t result;
    if (magnitude >= 0x47800000) {  // 2^16 and up, infinity, NaN
      result = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    } else if (magnitude < 0x38800000) {  // subnormal: floats near 0.5 have the same spacing
      result = CopyBits<uint32_t>(CopyBits<float>(magnitude) + 0.5f) - 0x3f000000;
    } else {
      result = (magnitude - (112u << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    }
    bits = static_cast<uint16_t>(sign | result);
  }

  SPARSEOPS_HD explicit operator float() const {
    const uint32_t sign = static_cast<uint32_t>(bits & 0x8000) << 16;
    const uint32_t magnitude = static_cast<uint32_t>(bits & 0x7fff) << 13;
    if (magnitude >= (0x7c00u << 13)) return CopyBits<float>(sign | magnitude | 0x7f800000);
    return CopyBits<float>(sign | CopyBits<uint32_t>(CopyBits<float>(magnitude) * 0x1p112f));
  }
};

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;

  // Rounds to nearest, ties to even.
  SPARSEOPS_HD explicit BFloat16(float value) {
    const auto wide = CopyBits<uint32_t>(value);
    const bool is_nan = (wide & 0x7fffffff) > 0x7f800000;
    bits = static_cast<uint16_t>((is_nan ? wide | 0x400000 : wide + 0x7fff + ((wide >> 16) & 1)) >>
                                 16);
  }

  SPARSEOPS_HD explicit operator float() const {
    return CopyBits<float>(static_cast<uint32_t>(bits) << 16);
  }
};

}  // namespace sparseops
