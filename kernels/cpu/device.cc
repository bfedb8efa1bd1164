#include "kernels/cpu/device.h"

#include "kernels/base/work_scope.h"
#include "kernels/cpu/kernels.h"

namespace sparseops {
namespace {

// Runs each kernel to completion before it returns, so there is nothing to wait for or to copy.
class CpuStream final : public Stream {
 public:
  explicit CpuStream(Workers& workers) : workers_(workers) {}

  absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape) override {
    return Tensor::Allocate(dtype, std::move(shape));
  }
  absl::StatusOr<Tensor> ToDevice(const Tensor& tensor) override { return tensor; }
  absl::StatusOr<Tensor> ToHost(const Tensor& tensor) override { return tensor; }
  absl::Status Finish() override { return absl::OkStatus(); }

  absl::Status Copy(const CopyJob& job) override { return Run(cpu::Copy, job); }
  absl::Status Map(const MapJob& job) override { return Run(cpu::Map, job); }
  absl::Status Pool(std::span<const PoolJob> jobs) override { return Run(cpu::Pool, jobs); }
  absl::Status Step(std::span<const StepJob> jobs) override { return Run(cpu::Step, jobs); }
  absl::Status BagBackward(const BagBackwardJob& job) override {
    return Run(cpu::BagBackward, job);
  }
  absl::Status Dequantize(const DequantizeJob& job) override { return Run(cpu::Dequantize, job); }
  absl::Status Quantize(const QuantizeJob& job) override { return Run(cpu::Quantize, job); }
  absl::Status Reduce(const ReduceJob& job) override { return Run(cpu::Reduce, job); }
  absl::Status Splice(const SpliceJob& job) override { return Run(cpu::Splice, job); }
  absl::Status TopK(const TopKJob& job) override { return Run(cpu::TopK, job); }

 private:
  template <typename Kernel, typename Job>
  absl::Status Run(Kernel kernel, const Job& job) {
    kernel(job, workers_);
    return WorkScope::status();
  }

  Workers& workers_;
};

class CpuDevice final : public Device {
 public:
  CpuDevice(Workers& workers, MemoryBudget& budget) : workers_(workers), budget_(budget) {}

  const std::string& name() const override { return name_; }
  absl::StatusOr<Memory> AllocateRows(int64_t bytes) override { return MapPages(bytes, budget_); }
  absl::StatusOr<std::unique_ptr<Stream>> Lease() override {
    return std::make_unique<CpuStream>(workers_);
  }

 private:
  const std::string name_ = "cpu";
  Workers& workers_;
  MemoryBudget& budget_;
};

}  // namespace

std::unique_ptr<Device> OpenCpuDevice(Workers& workers, MemoryBudget& budget) {
  return std::make_unique<CpuDevice>(workers, budget);
}

}  // namespace sparseops
