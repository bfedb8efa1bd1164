// The interface that a back end implements.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "kernels/backend/jobs.h"
#include "kernels/backend/map_job.h"
#include "kernels/backend/tensor_jobs.h"
#include "kernels/base/memory.h"
#include "kernels/base/workers.h"
#include "kernels/core/tensor.h"

namespace sparseops {

// One call's turn on a device, used by one thread. Work runs in the order given, perhaps later:
// it is done when Finish or Export returns, or the stream is destroyed. Tensors on a GPU live as
// long as the stream. On the CPU everything runs at once, and Import and Export copy nothing.
class Stream {
 public:
  virtual ~Stream() = default;

  // An uninitialised tensor on this device.
  virtual absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape) = 0;
  // The tensor on this device. Keep the result until the work that reads it has been given.
  virtual absl::StatusOr<Tensor> Import(const Tensor& tensor) = 0;
  // The tensor on the host, in memory of its own.
  virtual absl::StatusOr<Tensor> Export(const Tensor& tensor) = 0;
  virtual absl::Status Finish() = 0;

  // The kernels. An empty job launches nothing. After an error other than a lost device, the call
  // has written nothing.

  // No bag is longer than kMaxBagLength, so the work is balanced and rounding errors stay small.
  // ops/pool.h and ops/step.h cut longer ones.
  static constexpr int64_t kMaxBagLength = 512;
  virtual absl::Status Pool(std::span<const PoolJob> jobs) = 0;
  // The same limit holds for groups, unless the job is `in_order`.
  virtual absl::Status Step(std::span<const StepJob> jobs) = 0;
  virtual absl::Status Copy(const CopyJob& job) = 0;
  virtual absl::Status Map(const MapJob& job) = 0;
  virtual absl::Status BagBackward(const BagBackwardJob& job) = 0;
  virtual absl::Status Dequantize(const DequantizeJob& job) = 0;
  virtual absl::Status Quantize(const QuantizeJob& job) = 0;
  virtual absl::Status Reduce(const ReduceJob& job) = 0;
  virtual absl::Status Splice(const SpliceJob& job) = 0;
  virtual absl::Status TopK(const TopKJob& job) = 0;
};

// Thread-safe. Must outlive its streams and memory.
class Device {
 public:
  virtual ~Device() = default;

  // "cpu" or "cuda:N".
  virtual const std::string& name() const = 0;

  // Zeroed memory for a table's rows, aligned to at least 64 bytes.
  virtual absl::StatusOr<Memory> AllocateRows(int64_t bytes) = 0;

  // Waits while all streams are in use. So hold at most one, and take it before any lock.
  virtual absl::StatusOr<std::unique_ptr<Stream>> Lease() = 0;

  // An error once the device is lost, with all that was on it.
  virtual absl::Status Health() const { return absl::OkStatus(); }
};

}  // namespace sparseops
