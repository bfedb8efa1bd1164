#pragma once

#include <cstring>

#include "kernels/rules/convert.h"
#include "sparseops/attribute.h"

namespace sparseops {

// A number for a job: its first bytes hold the value, converted to `dtype` as by `cast`.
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
