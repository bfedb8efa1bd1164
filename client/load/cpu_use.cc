#include "client/load/cpu_use.h"

#include <sched.h>
#include <unistd.h>

#include <ctime>
#include <fstream>
#include <sstream>
#include <string>

namespace sparseops::load {

CpuUse CpuUse::Now() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) != 0) return {};
  double ticks = 0;
  std::ifstream stat("/proc/stat");
  std::string line;
  std::getline(stat, line);  // skips the line that sums up all cores
  while (std::getline(stat, line) && line.starts_with("cpu")) {
    std::istringstream fields(line.substr(3));
    int64_t core{}, user{}, nice{}, system{}, idle{}, io{}, irq{}, soft{}, steal{};
    fields >> core >> user >> nice >> system >> idle >> io >> irq >> soft >> steal;
    if (CPU_ISSET(core, &cores)) ticks += user + nice + system + irq + soft + steal;
  }
  const double count = CPU_COUNT(&cores);
  return {.own = Seconds(std::clock() / count / CLOCKS_PER_SEC),
          .busy = Seconds(ticks / count / sysconf(_SC_CLK_TCK))};
}

}  // namespace sparseops::load
