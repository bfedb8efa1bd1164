#pragma once

#include <cstring>

#include "kernels/rules/convert.h"
#include "sparseops/tensor.h"

namespace sparseops {

// Converts a number to `dtype` as the `cast` op does, and returns it in the first bytes of a
// uint64. Jobs carry constants in this form.
inline uint64_t BitsAs(DType dtype, const Attribute& number) {
  const auto* const integer = std::get_if<int64_t>(&number);
  return VisitDType(dtype, [&]<typename T>(T) {
    const T converted = integer != nullptr ? scalar::Convert<T>(*integer)
                                           : scalar::Convert<T>(std::get<double>(number));
    uint64_t bits = 0;
    memcpy(&bits, &converted, sizeof(converted));
    return bits;
  });
}

}  // namespace sparseops
