// Must not compile: a failed preparation cannot be ignored.
#include "kernels/core/tensor.h"

void IgnoreAStatus(const sparseops::Tensor& tensor) { sparseops::CheckRank("x", tensor, 1); }

void IgnoreAResult() { sparseops::ByteSize(sparseops::DType::kBool, {-1}); }
