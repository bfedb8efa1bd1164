// The types of a tensor's elements.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "sparseops/half.h"

namespace sparseops {

// The values are those of `DataType` on the wire.
enum class DType : uint8_t {
  kBool = 1,
  kUInt8,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
};

inline constexpr DType kDTypes[] = {DType::kBool,    DType::kUInt8,   DType::kInt32,
                                    DType::kInt64,   DType::kFloat16, DType::kBFloat16,
                                    DType::kFloat32, DType::kFloat64};

// A bool as it is stored: any byte but 0 is true.
struct BoolByte {
  uint8_t byte;
};

// Calls `fn` with a value of the C++ type that stores `dtype`.
template <typename Fn>
constexpr auto VisitDType(DType dtype, Fn&& fn) {
  switch (dtype) {
    case DType::kBool:
      return fn(BoolByte{});
    case DType::kUInt8:
      return fn(uint8_t{});
    case DType::kInt32:
      return fn(int32_t{});
    case DType::kInt64:
      return fn(int64_t{});
    case DType::kFloat16:
      return fn(Float16{});
    case DType::kBFloat16:
      return fn(BFloat16{});
    case DType::kFloat32:
      return fn(float{});
    case DType::kFloat64:
      break;
  }
  return fn(double{});
}

template <typename T>
inline constexpr DType kDTypeOf = [] {
  for (DType dtype : kDTypes) {
    if (VisitDType(dtype, [](auto value) { return std::is_same_v<decltype(value), T>; })) {
      return dtype;
    }
  }
  return DType{};
}();

constexpr int64_t SizeOf(DType dtype) {
  return VisitDType(dtype, [](auto value) { return static_cast<int64_t>(sizeof(value)); });
}

// NumPy's name for it, such as "float32".
std::string ToString(DType dtype);
std::optional<DType> ParseDType(std::string_view name);

}  // namespace sparseops
