// Converts the C++ client's results and errors to Python's. All of it needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include "kernels/core/tensor.h"
#include "sparseops/types.h"

namespace sparseops::python {

namespace nb = nanobind;

// Raises sparseops.Error.
[[noreturn]] void Raise(const absl::Status& status);

// Returns a NumPy array that shares the tensor's data.
nb::object ToPython(const Tensor& tensor);
nb::list ToPython(const Tensors& tensors);

// Returns what a reply says apart from its value: the device, the tables' versions, and whether the
// call was a repeat.
nb::tuple ReplyInfo(const client::Outputs& outputs);
nb::tuple ReplyInfo(const client::Change& change);
nb::object ArraysAndInfo(const client::Outputs& outputs);

// These return dicts whose keys are the structs' field names.
nb::dict ToPython(const client::TableInfo& info);
nb::dict ToPython(const client::OpInfo& op);

}  // namespace sparseops::python
