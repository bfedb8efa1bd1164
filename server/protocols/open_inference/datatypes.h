// Converts between the protocol's datatypes and DType.
#pragma once

#include <functional>
#include <string_view>

#include "kernels/core/tensor.h"
#include "open_inference.pb.h"

namespace sparseops::kserve {

using WireInput = inference::ModelInferRequest::InferInputTensor;

inference::DataType ToWire(DType dtype);
// The protocol's name for a datatype, such as "FP32".
std::string DatatypeName(inference::DataType type);

// An input's entry in raw_input_contents, or its bytes in shared memory.
struct RawContents {
  int64_t bytes;
  std::function<absl::Status(void* out)> copy;
};

// Copies an input's elements from `raw`, or from its typed contents if that is null. Integers of a
// type that has no DType are widened. A UINT64 must fit in an int64, unless the input `holds_keys`.
absl::StatusOr<Tensor> ReadInput(const WireInput& input, const RawContents* raw, bool holds_keys);

}  // namespace sparseops::kserve
