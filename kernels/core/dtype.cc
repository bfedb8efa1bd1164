#include "kernels/core/dtype.h"

namespace sparseops {

std::string ToString(DType dtype) {
  constexpr const char* kNames[] = {"bool",    "uint8",    "int32",   "int64",
                                    "float16", "bfloat16", "float32", "float64"};
  return kNames[static_cast<int>(dtype) - 1];
}

std::string ToString(DTypeSet dtypes) {
  std::string text;
  for (DType dtype : kDTypes) {
    if (dtypes.contains(dtype)) text += (text.empty() ? "" : ", ") + ToString(dtype);
  }
  return text;
}

std::optional<DType> ParseDType(std::string_view name) {
  for (DType dtype : kDTypes) {
    if (ToString(dtype) == name) return dtype;
  }
  return std::nullopt;
}

}  // namespace sparseops
