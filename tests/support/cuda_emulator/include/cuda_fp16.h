// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
#pragma once

#include "sparseops/dtype.h"

using __half = sparseops::Float16;

inline __half __ushort_as_half(uint16_t bits) { return sparseops::CopyBits<__half>(bits); }
inline float __half2float(__half value) { return static_cast<float>(value); }
// NOLINTEND(readability-identifier-naming)
