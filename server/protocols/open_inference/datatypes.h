// Between the protocol's datatypes and ours.
#pragma once

#include <functional>
#include <string_view>

#include "kernels/core/tensor.h"
#include "open_inference.pb.h"

namespace sparseops::kserve {

using WireInput = inference::ModelInferRequest::InferInputTensor;

inference::DataType ToWire(DType dtype);
// Such as "FP32".
std::string DatatypeName(DType dtype);

// An input's entry in raw_input_contents, or its bytes in shared memory.
struct RawContents {
  int64_t bytes;
  std::function<absl::Status(void* out)> copy;
};

// Takes the elements from `raw`, or without it from the input's typed contents. Integers of a type
// that we lack are widened. UINT64 must fit in an int64, unless it is `any_bits`, as keys are.
absl::StatusOr<Tensor> ReadInput(const WireInput& input, const RawContents* raw, bool any_bits);

}  // namespace sparseops::kserve
