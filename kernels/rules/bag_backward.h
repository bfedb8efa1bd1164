#pragma once

#include "kernels/rules/pooling.h"

namespace sparseops::scalar {
#include "kernels/rules/bag_backward-inl.h"
}  // namespace sparseops::scalar
