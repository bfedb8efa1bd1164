// How much of the machine this process may use.
#pragma once

#include <cstdint>
#include <filesystem>

namespace sparseops {

struct MachineShare {
  int cpus;
  int64_t memory;
};

// The affinity mask and physical memory, cut down to the limits of this process's cgroup.
MachineShare FindMachineShare();

// `share`, cut down to the limits of `cgroup` and its parents, under the mount point `root`.
// A fraction of a CPU is rounded up.
MachineShare WithinCgroup(MachineShare share, const std::filesystem::path& root,
                          const std::filesystem::path& cgroup);

}  // namespace sparseops
