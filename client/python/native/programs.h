#pragma once

#include <nanobind/nanobind.h>

#include "client/cpp/client.h"

namespace sparseops::python {

// Adds ProgramBuilder and Client.run.
void DefPrograms(nanobind::module_& module, nanobind::class_<client::Client>& client_type);

}  // namespace sparseops::python
