// The interface that a back end (CPU or CUDA) implements. A Device owns memory and lends out
// Streams, and a Stream runs kernels.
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

// An ordered queue of work on one device, which a call leases for as long as it computes.
//
// On a GPU the methods only enqueue work. It is complete when Finish or ToHost returns, or when the
// stream is destroyed. On the CPU each method does its work before it returns, and no tensor is
// ever copied between host and device.
//
// A stream is used by one thread at a time. Tensors on a GPU are valid only until their stream is
// destroyed.
class Stream {
 public:
  virtual ~Stream() = default;

  // Returns an uninitialised tensor on this device.
  virtual absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape) = 0;
  // Returns the tensor on this device, and uploads it if it is not there yet. Keep the result alive
  // until the kernels that read it have been enqueued.
  virtual absl::StatusOr<Tensor> ToDevice(const Tensor& tensor) = 0;
  // Waits for the enqueued work and returns the tensor on the host. A tensor from a GPU is copied
  // into memory that outlives the stream.
  virtual absl::StatusOr<Tensor> ToHost(const Tensor& tensor) = 0;
  // Waits for the enqueued work.
  virtual absl::Status Finish() = 0;

  // The methods below run the kernels, which the job structs describe. An empty job launches
  // nothing. If a method fails, it has written nothing, unless the device was lost.

  // Pool takes no bag longer than this, which balances the work and keeps rounding errors small.
  // PoolRows and StepRows in kernels/ops split longer ones.
  static constexpr int64_t kMaxBagLength = 512;
  virtual absl::Status Pool(std::span<const PoolJob> jobs) = 0;
  // kMaxBagLength also limits each group of gradients, unless the job is `in_order`.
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

// The CPU or one GPU. It is thread-safe, and must outlive the streams and the memory that it hands
// out.
class Device {
 public:
  virtual ~Device() = default;

  // Returns "cpu" or "cuda:N".
  virtual const std::string& name() const = 0;

  // Returns zeroed memory for a table's rows, aligned to at least 64 bytes.
  virtual absl::StatusOr<Memory> AllocateRows(int64_t bytes) = 0;

  // Returns a stream, and waits if all of them are in use. To avoid deadlock, a thread must hold at
  // most one stream of a device, and must lease it before it takes any lock.
  virtual absl::StatusOr<std::unique_ptr<Stream>> Lease() = 0;

  // Returns an error once the device has been lost, together with all the data on it.
  virtual absl::Status Health() const { return absl::OkStatus(); }
};

}  // namespace sparseops
