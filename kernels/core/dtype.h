// Sets of dtypes, and the types that arithmetic is done in.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <type_traits>

#include "sparseops/dtype.h"

namespace sparseops {

// The type in which arithmetic on a stored T is done: float for the 16-bit floats, and otherwise T.
template <typename T>
using Widened =
    std::conditional_t<std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>, float, T>;

// The same as Widened, for a dtype that is known only at run time.
constexpr DType Widen(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 ? DType::kFloat32 : dtype;
}

// An immutable set of dtypes, such as those that an op's input accepts.
class DTypeSet {
 public:
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (DType dtype : dtypes) bits_ |= 1u << static_cast<int>(dtype);
  }
  constexpr bool contains(DType dtype) const { return (bits_ >> static_cast<int>(dtype)) & 1; }
  friend constexpr DTypeSet operator|(DTypeSet a, DTypeSet b) {
    a.bits_ |= b.bits_;
    return a;
  }

 private:
  uint32_t bits_ = 0;
};

inline constexpr DTypeSet kIndexTypes = {DType::kInt32, DType::kInt64};
inline constexpr DTypeSet kIntegerTypes = kIndexTypes | DTypeSet{DType::kUInt8};
inline constexpr DTypeSet kFloatTypes = {DType::kFloat16, DType::kBFloat16, DType::kFloat32,
                                         DType::kFloat64};
inline constexpr DTypeSet kNumberTypes = kIntegerTypes | kFloatTypes;
inline constexpr DTypeSet kAllTypes = kNumberTypes | DTypeSet{DType::kBool};

std::string ToString(DTypeSet dtypes);

}  // namespace sparseops
