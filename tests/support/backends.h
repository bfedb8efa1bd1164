// Running one test on every back end.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/backend/device.h"
#include "sparseops/attribute.h"

namespace sparseops {

struct Backend {
  std::string name;
  // UNAVAILABLE skips the test; any other error fails it.
  std::function<absl::StatusOr<std::unique_ptr<Device>>(Workers&, MemoryBudget&)> open;
};

inline void PrintTo(const Backend& backend, std::ostream* out) { *out << backend.name; }

// Each test program defines its own.
std::vector<Backend> Backends();

// One for each SIMD target that this machine has.
std::vector<Backend> CpuBackends();

// Cuts every large job as three threads would, and runs the pieces backwards.
class ReversedWorkers final : public Workers {
 public:
  int threads() const override { return 3; }

 private:
  void Run(int64_t tasks, absl::FunctionRef<void(int64_t)> fn) override {
    while (tasks > 0) fn(--tasks);
  }
};

class BackendTest : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override;

  Device& device() { return *device_; }

  // Runs a registry op, and brings its outputs to the host.
  absl::StatusOr<Tensors> Call(std::string_view op, const std::vector<NamedTensor>& inputs,
                               Attributes attributes = {});
  // The first output of a call that must succeed.
  Tensor Run(std::string_view op, const std::vector<NamedTensor>& inputs,
             Attributes attributes = {});

 private:
  ReversedWorkers workers_;
  MemoryBudget budget_{int64_t{16} << 30, "the test's budget"};
  std::unique_ptr<Device> device_;
};

#define INSTANTIATE_ON_BACKENDS(Suite)                             \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(Backends()), \
                           [](const auto& test) { return test.param.name; })

}  // namespace sparseops
