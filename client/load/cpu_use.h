#pragma once

#include "client/load/histogram.h"

namespace sparseops::load {

// Time so far, averaged over the cores that this process may run on.
struct CpuUse {
  static CpuUse Now();

  Seconds own{};   // in this process
  Seconds busy{};  // in any process; 0 where /proc does not say
};

}  // namespace sparseops::load
