// Tensors from and to text. Every number reads back with the bits that it was written from.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "client/cli/json.h"
#include "kernels/core/tensor.h"

namespace sparseops::cli {

// Reads a number or nested lists, such as "[[1, 2], [3, 4]]" or "float16:[0.5]"; or "@FILE", a .npy
// file or one with such text. Without a dtype, floats are float32, and integers the first of int64,
// int32, float32 and uint8 that is `accepted`.
absl::StatusOr<Tensor> ParseTensor(std::string_view text, std::span<const DType> accepted);

// Nested lists, with a line for each innermost one. An empty tensor with very many is "[]".
std::string FormatTensor(const Tensor& tensor);
Json ValuesToJson(const Tensor& tensor);

}  // namespace sparseops::cli
