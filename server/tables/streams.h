#pragma once

#include <memory>

#include "kernels/backend/device.h"
#include "kernels/base/work_scope.h"

namespace sparseops {

// The streams of one call: one on the CPU, and one on the GPU if the call needs it. It is for one
// thread, and the devices outlive it.
class Streams {
 public:
  // `gpu` may be null. The result keeps `turn` alive for as long as it lives.
  static absl::StatusOr<Streams> Lease(Device& cpu, Device* gpu, std::shared_ptr<void> turn = {}) {
    Streams streams;
    streams.turn_ = std::move(turn);
    streams.gpu_device_ = gpu;
    ASSIGN_OR_RETURN(streams.cpu_, cpu.Lease());
    if (gpu != nullptr) {
      RETURN_IF_ERROR(WorkScope::Check(WorkScope::kLong));
      ASSIGN_OR_RETURN(streams.gpu_, gpu->Lease());
    }
    return streams;
  }

  Stream& cpu() const { return *cpu_; }
  Stream* gpu() const { return gpu_.get(); }
  bool IsGpu(const Device& device) const { return &device == gpu_device_; }
  Stream& On(const Device& device) const { return IsGpu(device) ? *gpu_ : *cpu_; }

  absl::StatusOr<Tensor> ToHost(const Tensor& tensor) const {
    return tensor.on_host() ? tensor : gpu_->ToHost(tensor);
  }

  absl::Status Finish() const { return gpu_ != nullptr ? gpu_->Finish() : absl::OkStatus(); }

 private:
  Streams() = default;

  std::shared_ptr<void> turn_;
  const Device* gpu_device_ = nullptr;
  std::unique_ptr<Stream> cpu_;
  std::unique_ptr<Stream> gpu_;
};

}  // namespace sparseops
