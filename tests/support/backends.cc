#include "tests/support/backends.h"

#include <hwy/targets.h>

#include "kernels/cpu/device.h"
#include "kernels/ops/registry.h"
#include "tests/support/tensors.h"

namespace sparseops {

std::vector<Backend> CpuBackends() {
  std::vector<Backend> backends;
  hwy::SetSupportedTargetsForTest(0);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    backends.push_back({hwy::TargetName(target), [target](Workers& workers, MemoryBudget& budget) {
                          hwy::SetSupportedTargetsForTest(target);
                          return OpenCpuDevice(workers, budget);
                        }});
  }
  return backends;
}

void BackendTest::SetUp() {
  auto device = GetParam().open(workers_, budget_);
  if (absl::IsUnavailable(device.status())) GTEST_SKIP() << device.status().message();
  ASSERT_TRUE(device.ok()) << device.status();
  device_ = *std::move(device);
}

absl::StatusOr<Tensors> BackendTest::Call(std::string_view op,
                                          const std::vector<NamedTensor>& inputs,
                                          Attributes attributes) {
  ASSIGN_OR_RETURN(const OpDef* def, FindOp(op));
  ASSIGN_OR_RETURN(OpCall call, OpCall::Bind(*def, inputs, std::move(attributes), device_->name()));
  ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, device_->Lease());
  OutputBudget budget(256 << 20, "the test's limit");
  ASSIGN_OR_RETURN(Tensors outputs, call.Run(*stream, budget));
  for (Tensor& output : outputs) {
    ASSIGN_OR_RETURN(output, stream->ToHost(output));
  }
  return outputs;
}

Tensor BackendTest::Run(std::string_view op, const std::vector<NamedTensor>& inputs,
                        Attributes attributes) {
  return Must(Call(op, inputs, std::move(attributes))).at(0);
}

}  // namespace sparseops
