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

// Returns a tensor that holds the values, rounded to `dtype`.
Tensor MakeTensor(DType dtype, const Doubles& values, const Shape& shape);
Tensor Floats(const Doubles& values, const Shape& shape);
Tensor Floats(const Doubles& values);
inline Tensor Longs(Int64s values) { return Tensor::Of(std::move(values)); }

Doubles Values(const Tensor& tensor);

Tensor RandomTensor(std::mt19937& random, DType dtype, const Shape& shape, double low = -1,
                    double high = 1);
// Returns `count` indices in [0, bound).
Int64s RandomIndices(std::mt19937& random, int64_t count, int64_t bound);

// Returns a relative error that allows for a few roundings in `dtype`.
double Tolerance(DType dtype);

// Succeeds if each value is within `tolerance * (1 + |expected|)`. NaN matches NaN, and an infinity
// matches itself.
testing::AssertionResult Near(const Tensor& actual, const Doubles& expected, double tolerance);

// Succeeds if the status has the code, and its message contains each of the words.
testing::AssertionResult Refused(const absl::Status& status, const std::vector<std::string>& words,
                                 absl::StatusCode code = absl::StatusCode::kInvalidArgument);
template <typename T>
testing::AssertionResult Refused(const absl::StatusOr<T>& result,
                                 const std::vector<std::string>& words,
                                 absl::StatusCode code = absl::StatusCode::kInvalidArgument) {
  return Refused(result.status(), words, code);
}

// Throws on an error, which ends the test as a failure.
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}
template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

}  // namespace sparseops
