// A fixture that runs one test on every back end.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/backend/device.h"
#include "sparseops/tensor.h"

namespace sparseops {

// A named way to open a device.
struct Backend {
  std::string name;
  // Returning UNAVAILABLE skips the test, and any other error fails it.
  std::function<absl::StatusOr<std::unique_ptr<Device>>(Workers&, MemoryBudget&)> open;
};

inline void PrintTo(const Backend& backend, std::ostream* out) { *out << backend.name; }

// Returns the back ends to test. Each test program links its own definition.
std::vector<Backend> Backends();

// Returns a CPU back end for each SIMD target that this machine supports.
std::vector<Backend> CpuBackends();

// Splits every large job as three threads would, but runs the tasks on the calling thread in
// reverse order. That exposes results that depend on the split, without any races.
class ReversedWorkers final : public Workers {
 public:
  int threads() const override { return 3; }

 private:
  void Run(int64_t tasks, absl::FunctionRef<void(int64_t)> fn) override {
    while (tasks > 0) fn(--tasks);
  }
};

// Opens a fresh device for each test. Derive a suite from it, and pass that to
// INSTANTIATE_ON_BACKENDS.
class BackendTest : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override;

  Device& device() { return *device_; }

  // Runs a registry op, and brings its outputs to the host.
  absl::StatusOr<Tensors> Call(std::string_view op, const std::vector<NamedTensor>& inputs,
                               Attributes attributes = {});
  // Like Call, but fails the test on an error, and returns only the first output.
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
