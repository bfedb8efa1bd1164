#pragma once

#include <nanobind/nanobind.h>

#include "sparseops/client.h"

namespace sparseops::python {

// Adds the class ProgramBuilder to the module, and the method `run` to both clients.
void DefPrograms(nanobind::module_& module, nanobind::class_<client::Client>& client_type,
                 nanobind::class_<client::AsyncClient>& async_type);

}  // namespace sparseops::python
