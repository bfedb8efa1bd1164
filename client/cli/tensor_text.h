// Converts tensors to and from text. A number that is printed reads back with the same bits.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "client/cli/json.h"
#include "sparseops/tensor.h"

namespace sparseops::cli {

// Parses a number or nested lists, such as "[[1, 2], [3, 4]]" or "float16:[0.5]". "@FILE" reads a
// .npy file, or a file with such text. If no dtype is named, floats become float32, and integers
// become the first of int64, int32, float32 and uint8 that is in `accepted`.
absl::StatusOr<Tensor> ParseTensor(std::string_view text, std::span<const DType> accepted);

// Writes nested lists, with a line for each innermost one. An empty tensor that would take a huge
// number of empty lists is written as "[]".
std::string FormatTensor(const Tensor& tensor);
Json ValuesToJson(const Tensor& tensor);

}  // namespace sparseops::cli
