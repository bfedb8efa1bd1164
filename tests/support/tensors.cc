#include "tests/support/tensors.h"

#include <cmath>

#include "absl/strings/match.h"

namespace sparseops {

Tensor MakeTensor(DType dtype, const Doubles& values, const Shape& shape) {
  Tensor tensor = Must(Tensor::Allocate(dtype, shape));
  if (tensor.size() != std::ssize(values)) throw std::logic_error("values do not fill the shape");
  VisitDType(dtype, [&]<typename T>(T /*type*/) {
    T* out = static_cast<T*>(tensor.data());
    for (const double value : values) {
      if constexpr (std::is_same_v<T, BoolByte>) {
        *out++ = {value != 0};
      } else {
        *out++ = static_cast<T>(static_cast<Widened<T>>(value));
      }
    }
  });
  return tensor;
}

Tensor Floats(const Doubles& values, const Shape& shape) {
  return MakeTensor(DType::kFloat32, values, shape);
}

Tensor Floats(const Doubles& values) { return Floats(values, {std::ssize(values)}); }

Doubles Values(const Tensor& tensor) {
  Doubles values;
  VisitDType(tensor.dtype(), [&]<typename T>(T /*type*/) {
    for (const T value : tensor.span<T>()) {
      if constexpr (std::is_same_v<T, BoolByte>) {
        values.push_back(value.byte);
      } else {
        values.push_back(static_cast<double>(static_cast<Widened<T>>(value)));
      }
    }
  });
  return values;
}

Tensor RandomTensor(std::mt19937& random, DType dtype, const Shape& shape, double low,
                    double high) {
  Doubles values(Must(ByteSize(DType::kUInt8, shape)));
  std::uniform_real_distribution<double> uniform(low, high);
  for (double& value : values) value = uniform(random);
  return MakeTensor(dtype, values, shape);
}

Int64s RandomIndices(std::mt19937& random, int64_t count, int64_t bound) {
  Int64s indices(count);
  for (int64_t& index : indices) index = static_cast<int64_t>(random()) % bound;
  return indices;
}

double Tolerance(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return 1e-3;
    case DType::kBFloat16:
      return 8e-3;
    case DType::kFloat32:
      return 1e-5;
    case DType::kFloat64:
      return 1e-13;
    default:
      return 0;
  }
}

testing::AssertionResult Near(const Tensor& actual, const Doubles& expected, double tolerance) {
  const Doubles values = Values(actual);
  if (values.size() != expected.size()) {
    return testing::AssertionFailure() << values.size() << " values, not " << expected.size();
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const double want = expected[i];
    if (values[i] == want || (std::isnan(values[i]) && std::isnan(want))) continue;
    if (std::isfinite(want) && std::abs(values[i] - want) <= tolerance * (1 + std::abs(want))) {
      continue;
    }
    return testing::AssertionFailure() << "value " << i << " is " << values[i] << ", not " << want;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Refused(const absl::Status& status, const std::vector<std::string>& words,
                                 absl::StatusCode code) {
  if (status.code() != code) return testing::AssertionFailure() << "the status is " << status;
  for (const std::string& word : words) {
    if (!absl::StrContains(status.message(), word)) {
      return testing::AssertionFailure() << status << " does not mention " << word;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace sparseops
