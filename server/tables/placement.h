#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "kernels/cuda/device.h"
#include "server/tables/streams.h"
#include "server/tables/table.h"

namespace sparseops {

struct DeviceOptions {
  std::string name = "auto";
  std::optional<int64_t> memory_limit;
  std::function<absl::StatusOr<std::unique_ptr<Device>>(const CudaOptions&)> open_gpu =
      OpenCudaDevice;
};

// The server's devices, and which of them gets a table or a call. Thread-safe.
// A device is asked for as "auto" or "" (the server's choice), "cpu", "cuda" or "cuda:N".
class Placement {
 public:
  // Under "auto", a GPU that cannot be used is logged and left out; under "cuda" it is an error.
  static absl::StatusOr<Placement> Open(const DeviceOptions& options, TableResources resources);

  // Under "auto" a table goes on the GPU if it fits. A keyed one gets room for `expected_keys`.
  absl::StatusOr<TablePtr> NewTable(std::string_view name, const TableSpec& spec,
                                    std::string_view device, Table::Start start,
                                    int64_t expected_keys = 0) const;

  // Under "auto" an op runs beside `tables`. On tensors from the host alone it runs on the CPU:
  // each op passes over its data about once, which costs less than copying it to a GPU and back.
  absl::StatusOr<Device*> ForOps(std::string_view device,
                                 std::span<const TablePtr> tables = {}) const;

  absl::StatusOr<Streams> Lease(std::span<const TablePtr> tables,
                                const Device* also = nullptr) const;
  // The same for a change. It may wait for a disk, so changes get only half of a GPU's streams.
  absl::StatusOr<Streams> LeaseToChange(std::span<const TablePtr> tables,
                                        const Device* also = nullptr) const;
  // For a reply: the devices of the tables, and `also`.
  std::string Describe(std::span<const TablePtr> tables, const Device* also = nullptr) const;

  const Shard& shard() const { return resources_.shard; }
  Device& cpu() const { return *cpu_; }
  bool has_gpu() const { return gpu_ != nullptr; }
  absl::Status Health() const { return gpu_ != nullptr ? gpu_->Health() : absl::OkStatus(); }

 private:
  // `gpu` may be null. With `gpu_by_default`, it is used unless a request says otherwise.
  Placement(TableResources resources, std::unique_ptr<Device> gpu, bool gpu_by_default);

  // Null when the choice is left to the server.
  absl::StatusOr<Device*> Demanded(std::string_view device) const;
  static bool Uses(const Device* device, std::span<const TablePtr> tables, const Device* also);

  TableResources resources_;
  std::unique_ptr<Device> cpu_;
  std::unique_ptr<Device> gpu_;
  bool gpu_by_default_;
  struct Turns {
    absl::Mutex mutex;
    int free = CudaOptions().streams / 2;
  };
  std::unique_ptr<Turns> change_turns_ = std::make_unique<Turns>();
  std::string no_gpu_reason_ = "the server runs with --device cpu";
};

}  // namespace sparseops
