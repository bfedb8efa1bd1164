// The types of a tensor's elements. CUDA kernels include this header too, so it stays within C++17
// and free of Abseil.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

// Marks a function that both the host and CUDA kernels call.
#ifdef __CUDACC__
#define SPARSEOPS_HD __host__ __device__ __forceinline__
#else
#define SPARSEOPS_HD inline __attribute__((always_inline))
#endif

namespace sparseops {

// This is std::bit_cast, which C++17 lacks.
template <typename To, typename From>
SPARSEOPS_HD To CopyBits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

// The two 16-bit floats are only for storage. All arithmetic on them is done in float.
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
    } else if (magnitude < 0x38800000) {  // subnormal; floats near 0.5 have the same spacing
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

// The values are the same as those of `DataType` on the wire.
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

// A bool as a tensor stores it. Any byte other than 0 is true.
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

// The dtype that the C++ type T stores, or DType{} if there is none.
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

// These convert to and from NumPy's names, such as "float32".
std::string ToString(DType dtype);
std::optional<DType> ParseDType(std::string_view name);

}  // namespace sparseops
