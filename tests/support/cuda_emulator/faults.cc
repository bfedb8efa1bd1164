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
std::array<std::optional<int>, kNames.size()> chances_spared;

std::optional<std::string> PathOf(std::string_view name) {
  const char* folder = std::getenv("CUDA_EMULATOR_FAULTS");
  if (folder == nullptr) return std::nullopt;
  return std::string(folder).append("/").append(name);
}

}  // namespace

void Inject(Fault fault, int spared) {
  const std::lock_guard lock(mutex);
  chances_spared[static_cast<int>(fault)] = spared;
}

void Clear(Fault fault) {
  const std::lock_guard lock(mutex);
  chances_spared[static_cast<int>(fault)].reset();
}

void ClearAllFaults() {
  const std::lock_guard lock(mutex);
  chances_spared = {};
}

bool Strikes(Fault fault) {
  const std::lock_guard lock(mutex);
  if (std::optional<int>& spared = chances_spared[static_cast<int>(fault)]) {
    return *spared == 0 || (*spared)-- == 0;
  }
  const std::optional<std::string> path = PathOf(kNames[static_cast<int>(fault)]);
  return path && access(path->c_str(), F_OK) == 0;
}

void Announce(std::string_view name) {
  if (const std::optional<std::string> path = PathOf(name)) {
    std::ofstream(*path, std::ios::app) << '\n';
  }
}

void Enforce(bool kept, const char* complaint) {
  if (kept) return;
  std::fprintf(stderr, "CUDA emulator: %s\n", complaint);
  std::abort();
}

}  // namespace sparseops::emulator
