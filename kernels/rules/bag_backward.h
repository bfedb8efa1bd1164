// Compiles bag_backward-inl.h for plain numbers, on the host and in CUDA threads.
#pragma once

#include "kernels/rules/pooling.h"

namespace sparseops::scalar {
#include "kernels/rules/bag_backward-inl.h"
}  // namespace sparseops::scalar
