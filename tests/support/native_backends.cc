// The back ends of the ordinary test program.
#include "tests/support/backends.h"

namespace sparseops {

std::vector<Backend> Backends() { return CpuBackends(); }

}  // namespace sparseops
