// Tensors and attributes, which are the arguments of every op and call.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "sparseops/dtype.h"

namespace sparseops {

inline constexpr int kMaxRank = 8;

struct Shape : absl::InlinedVector<int64_t, 4> {
  using InlinedVector::InlinedVector;
};

// Returns text such as "[2, 3]".
std::string ToString(const Shape& shape);

// Returns the bytes of such a tensor. It refuses a negative dim, more than kMaxRank dims, and dims
// whose product would overflow with the zeros left out. So no product of a tensor's dims overflows.
absl::StatusOr<int64_t> ByteSize(DType dtype, const Shape& shape);

enum class Location : uint8_t { kHost, kDevice };

// A dense row-major array, aligned to its element type. Its copies share the data, which lives
// until the last of them is gone, unless the tensor is a view. Threads may share it as they would
// share a plain array.
class Tensor {
 public:
  Tensor() = default;

  // `shape` must have passed ByteSize. `data` may be an aliasing or non-owning pointer.
  Tensor(DType dtype, Shape shape, std::shared_ptr<void> data, Location location = Location::kHost)
      : dtype_(dtype), location_(location), shape_(std::move(shape)), data_(std::move(data)) {}

  // Allocates uninitialised host memory, aligned to a cache line.
  static absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape);

  // Borrows host memory, which must outlive the tensor and its copies.
  static Tensor View(DType dtype, Shape shape, const void* data) {
    return {dtype, std::move(shape), {std::shared_ptr<void>(), const_cast<void*>(data)}};
  }

  // These take over a vector. Without a shape, the tensor has one dim.
  template <typename T, typename Allocator>
  static Tensor Of(std::vector<T, Allocator> values, Shape shape) {
    auto owner = std::make_shared<std::vector<T, Allocator>>(std::move(values));
    return {kDTypeOf<T>, std::move(shape), {owner, owner->data()}};
  }
  template <typename T, typename Allocator = std::allocator<T>>
  static Tensor Of(std::vector<T, Allocator> values) {
    const Shape shape = {static_cast<int64_t>(values.size())};
    return Of(std::move(values), shape);
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t dim(int axis) const { return shape_[axis]; }
  bool on_host() const { return location_ == Location::kHost; }
  bool owns_data() const { return data_.use_count() > 0; }  // false for a view

  // Returns the number of elements in the dims from `first_axis` on.
  int64_t size(int first_axis = 0) const {
    int64_t size = 1;
    for (int axis = first_axis; axis < rank(); ++axis) size *= shape_[axis];
    return size;
  }
  int64_t bytes() const { return size() * SizeOf(dtype_); }

  void* data() const { return data_.get(); }
  template <typename T>
  std::span<T> span() const {
    return {static_cast<T*>(data()), static_cast<size_t>(size())};
  }

  // Returns a tensor that shares these elements, with another shape of the same size.
  Tensor Reshaped(Shape shape) const { return {dtype_, std::move(shape), data_, location_}; }

 private:
  DType dtype_ = DType::kFloat32;
  Location location_ = Location::kHost;
  Shape shape_ = {0};
  std::shared_ptr<void> data_;
};

using Tensors = std::vector<Tensor>;

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// A setting of an op or an optimizer.
using Attribute = std::variant<bool, int64_t, double, std::string>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

}  // namespace sparseops
