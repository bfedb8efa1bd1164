// From the client's results and errors to Python's. All of it needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include "sparseops/types.h"

namespace sparseops::python {

namespace nb = nanobind;

// Raises sparseops.Error.
[[noreturn]] void Raise(const absl::Status& status);

// A NumPy array that shares the tensor's data.
nb::object ToPython(const Tensor& tensor);
nb::list ToPython(const Tensors& tensors);

// What a reply says beside its result: the device, the tables' versions, and whether it repeats.
nb::tuple Facts(const client::Outputs& outputs);
nb::tuple Facts(const client::Change& change);
nb::object ArraysAndFacts(const client::Outputs& outputs);

// Dicts with the structs' field names.
nb::dict ToPython(const client::TableInfo& info);
nb::dict ToPython(const client::OpInfo& op);

}  // namespace sparseops::python
