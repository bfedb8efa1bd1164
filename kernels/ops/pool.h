// The one gather-and-reduce behind table lookups, embedding_bag and the segment ops.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/backend/device.h"

namespace sparseops {

// kNone gives each key a bag of its own.
enum class Pooling : uint8_t { kSum, kMean, kSqrtn, kMax, kNone, kMin };

// Keys in bags, with the padding taken out and each bag's divisor worked out: all that the forward
// and the backward pass share. It borrows the arrays that it is given.
class BagSet {
 public:
  struct Args {
    std::span<const int64_t> keys;  // may be left out for consecutive rows
    Bags bags;
    Pooling pooling = Pooling::kSum;
    DType number = DType::kFloat32;  // or float64: the type of weights, divisors and scales
    const void* weights = nullptr;   // one a key, on the host
    std::optional<int64_t> padding_key;
  };

  explicit BagSet(const Args& args);
  BagSet(BagSet&&) = default;

  std::span<const int64_t> keys() const { return args_.keys; }
  Bags bags() const { return args_.bags; }
  DType number() const { return args_.number; }

  // Pools `rows`, which holds the row of each key.
  PoolJob Forward(RowList rows, DType dtype, int64_t dim, Strided out) const;

  // Whether a key's gradient differs from its bag's, and by what factor.
  bool scaled() const { return args_.weights != nullptr || !divisors_.empty(); }
  template <typename T>
  T Scale(int64_t bag, int64_t position) const {
    const T weight = args_.weights != nullptr ? static_cast<const T*>(args_.weights)[position] : 1;
    const T divisor = divisors_.empty() ? 1 : reinterpret_cast<const T*>(divisors_.data())[bag];
    return divisor == 0 ? 0 : weight / divisor;
  }

 private:
  template <typename T>
  void RemovePadding();
  template <typename T>
  void FindDivisors();

  Args args_;
  // What `args_` points to once it has been rewritten.
  Offsets offsets_;
  Buffer<int64_t> keys_;
  Buffer<std::byte> weights_;
  Buffer<std::byte> divisors_;
};

// Stream::Pool for bags of any length: long ones are reduced piece by piece, then over the pieces.
absl::Status PoolRows(Stream& stream, std::span<const PoolJob> jobs);

}  // namespace sparseops
