#pragma once

#include <nanobind/nanobind.h>

#include "sparseops/client.h"

namespace sparseops::python {

// Adds the client's streaming methods: imports, exports, reshard, restore_shard and keys.
void DefTransfers(nanobind::module_& module, nanobind::class_<client::Client>& client_type);

}  // namespace sparseops::python
