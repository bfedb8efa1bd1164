// Making, reading and comparing host tensors in tests.
#pragma once

#include <gtest/gtest.h>

#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/core/tensor.h"

namespace sparseops {

using Doubles = std::vector<double>;
using Int64s = std::vector<int64_t>;

// The values, rounded to `dtype`.
Tensor MakeTensor(DType dtype, const Doubles& values, const Shape& shape);
Tensor Floats(const Doubles& values, const Shape& shape);
Tensor Floats(const Doubles& values);
inline Tensor Longs(Int64s values) { return Tensor::Of(std::move(values)); }

Doubles Values(const Tensor& tensor);

Tensor RandomTensor(std::mt19937& random, DType dtype, const Shape& shape, double low = -1,
                    double high = 1);
// In [0, bound).
Int64s RandomIndices(std::mt19937& random, int64_t count, int64_t bound);

// A few roundings in `dtype`.
double Tolerance(DType dtype);

// Each value is within `tolerance * (1 + |expected|)`. NaN matches NaN, and infinity itself.
testing::AssertionResult Near(const Tensor& actual, const Doubles& expected, double tolerance);

// The status has the code, and its message holds each of the words.
testing::AssertionResult Refused(const absl::Status& status, const std::vector<std::string>& words,
                                 absl::StatusCode code = absl::StatusCode::kInvalidArgument);
template <typename T>
testing::AssertionResult Refused(const absl::StatusOr<T>& result,
                                 const std::vector<std::string>& words,
                                 absl::StatusCode code = absl::StatusCode::kInvalidArgument) {
  return Refused(result.status(), words, code);
}

// An error ends the test as a failure.
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}
template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

}  // namespace sparseops
