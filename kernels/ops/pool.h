// The host side of pooling, which table lookups, embedding_bag and the segment ops all share.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/backend/device.h"

namespace sparseops {

// kNone gives each key a bag of its own.
enum class Pooling : uint8_t { kSum, kMean, kSqrtn, kMax, kNone, kMin };

// Keys in bags, with the padding keys removed and each bag's divisor computed. Both the forward and
// the backward pass start from it.
//
// It borrows the arrays in its Args, which must outlive it. It is immutable, so threads may share
// it.
class BagSet {
 public:
  struct Args {
    std::span<const int64_t> keys;  // may be left out for consecutive rows
    Bags bags;
    Pooling pooling = Pooling::kSum;
    DType number = DType::kFloat32;  // or float64; for weights, divisors and scales
    const void* weights = nullptr;   // one for each key, on the host
    std::optional<int64_t> padding_key;
  };

  explicit BagSet(const Args& args);
  BagSet(BagSet&&) = default;

  std::span<const int64_t> keys() const { return args_.keys; }
  Bags bags() const { return args_.bags; }
  DType number() const { return args_.number; }

  // Returns the job that pools these bags. `rows` holds the row of each key.
  PoolJob Forward(RowList rows, DType dtype, int64_t dim, Strided out) const;

  // In the backward pass, a key's gradient is its bag's gradient times Scale. If scaled() is false,
  // every scale is 1.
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
  // When the constructor has to rewrite an array, `args_` points to the new one here.
  Offsets offsets_;
  Buffer<int64_t> keys_;
  Buffer<std::byte> weights_;
  Buffer<std::byte> divisors_;
};

// Like Stream::Pool, but for bags of any length. A long bag is split into pieces, which are reduced
// first, and then their results are reduced.
absl::Status PoolRows(Stream& stream, std::span<const PoolJob> jobs);

}  // namespace sparseops
