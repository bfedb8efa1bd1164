#pragma once

#include "client/load/histogram.h"

namespace sparseops::load {

// The CPU time used so far, averaged over the cores that this process may run on. The difference of
// two readings shows how busy those cores were in between.
struct CpuUse {
  static CpuUse Now();

  Seconds own{};   // used by this process
  Seconds busy{};  // used by all processes; 0 if /proc/stat cannot be read
};

}  // namespace sparseops::load
