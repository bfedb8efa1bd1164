#include "kernels/base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <thread>

namespace sparseops {

MachineShare WithinCgroup(MachineShare share, const std::filesystem::path& root,
                          const std::filesystem::path& cgroup) {
  // Reading a number fails on "max" or a missing file, and both mean no limit.
  const auto number = [](const std::filesystem::path& file, int position = 0) {
    std::ifstream in(file);
    int64_t value = 0;
    while (position-- >= 0) in >> value;
    return in ? value : 0;
  };
  const auto limit_cpus = [&](int64_t quota, int64_t period) {
    if (quota <= 0 || period <= 0) return;
    share.cpus = static_cast<int>(std::min<int64_t>(share.cpus, (quota + period - 1) / period));
  };
  const auto limit_memory = [&](int64_t bytes) {
    if (bytes > 0) share.memory = std::min(share.memory, bytes);
  };
  for (std::filesystem::path group = cgroup.relative_path();; group = group.parent_path()) {
    limit_cpus(number(root / group / "cpu.max"), number(root / group / "cpu.max", 1));
    limit_memory(number(root / group / "memory.max"));
    // Version 1 of cgroups has a separate tree for each controller.
    limit_cpus(number(root / "cpu" / group / "cpu.cfs_quota_us"),
               number(root / "cpu" / group / "cpu.cfs_period_us"));
    limit_memory(number(root / "memory" / group / "memory.limit_in_bytes"));
    if (group.empty()) return share;
  }
}

MachineShare FindMachineShare() {
  MachineShare share = {static_cast<int>(std::thread::hardware_concurrency()),
                        sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)};
  if (cpu_set_t mask; sched_getaffinity(0, sizeof(mask), &mask) == 0) share.cpus = CPU_COUNT(&mask);
  std::ifstream memberships("/proc/self/cgroup");  // lines of id:controllers:path
  for (std::string line; std::getline(memberships, line);) {
    share = WithinCgroup(share, "/sys/fs/cgroup", line.substr(line.find(":/") + 1));
  }
  return share;
}

}  // namespace sparseops
