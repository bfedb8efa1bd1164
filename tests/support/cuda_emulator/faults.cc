#include "tests/support/cuda_emulator/faults.h"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <optional>
#include <string>

namespace sparseops::emulator {
namespace {

constexpr std::array kNames = {"no_driver",     "old_driver", "no_gpu", "old_gpu",
                               "out_of_memory", "launch",     "sticky", "hold"};

std::mutex mutex;
std::array<std::optional<int>, kNames.size()> checks_to_skip;

std::optional<std::string> PathOf(std::string_view name) {
  const char* folder = std::getenv("CUDA_EMULATOR_FAULTS");
  if (folder == nullptr) return std::nullopt;
  return std::string(folder).append("/").append(name);
}

}  // namespace

void Inject(Fault fault, int skipped) {
  const std::lock_guard lock(mutex);
  checks_to_skip[static_cast<int>(fault)] = skipped;
}

void Clear(Fault fault) {
  const std::lock_guard lock(mutex);
  checks_to_skip[static_cast<int>(fault)].reset();
}

void ClearAllFaults() {
  const std::lock_guard lock(mutex);
  checks_to_skip = {};
}

bool ShouldFail(Fault fault) {
  const std::lock_guard lock(mutex);
  if (std::optional<int>& skipped = checks_to_skip[static_cast<int>(fault)]) {
    return *skipped == 0 || (*skipped)-- == 0;
  }
  const std::optional<std::string> path = PathOf(kNames[static_cast<int>(fault)]);
  return path && access(path->c_str(), F_OK) == 0;
}

void Announce(std::string_view name) {
  if (const std::optional<std::string> path = PathOf(name)) {
    std::ofstream(*path, std::ios::app) << '\n';
  }
}

void Enforce(bool condition, const char* message) {
  if (condition) return;
  std::fprintf(stderr, "CUDA emulator: %s\n", message);
  std::abort();
}

}  // namespace sparseops::emulator
