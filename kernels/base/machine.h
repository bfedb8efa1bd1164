// Finds how many CPUs and how much memory this process may use.
#pragma once

#include <cstdint>
#include <filesystem>

namespace sparseops {

struct MachineShare {
  int cpus;
  int64_t memory;  // in bytes
};

// Returns the CPUs in the affinity mask and the physical memory, reduced to the limits of this
// process's cgroup.
MachineShare FindMachineShare();

// Reduces `share` to the limits of `cgroup` and its parents, whose files are under the mount point
// `root`. A fraction of a CPU is rounded up.
MachineShare WithinCgroup(MachineShare share, const std::filesystem::path& root,
                          const std::filesystem::path& cgroup);

}  // namespace sparseops
