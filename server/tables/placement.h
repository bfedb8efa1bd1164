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

// What --device and the GPU's memory limit ask for. Tests replace `open_gpu`.
struct DeviceOptions {
  std::string name = "auto";
  std::optional<int64_t> memory_limit;
  std::function<absl::StatusOr<std::unique_ptr<Device>>(const CudaOptions&)> open_gpu =
      OpenCudaDevice;
  bool restore_on_cpu = false;  // With this, RestoreTable leaves the GPU out.
};

// Owns the server's devices, and decides which of them gets a table or a call. It is thread-safe,
// and outlives the tables and streams that it hands out.
//
// A device is asked for as "cpu", "cuda" or "cuda:N". "auto" and "" leave the choice to the server.
class Placement {
 public:
  // Under "auto", a GPU that cannot be used is logged and left out; under "cuda" it is an error.
  static absl::StatusOr<Placement> Open(const DeviceOptions& options, TableResources resources);

  // Creates a table. Under "auto" it goes on the GPU if it fits there. A keyed table takes the
  // memory for `expected_keys` at once.
  absl::StatusOr<TablePtr> NewTable(std::string_view name, const ParsedSpec& spec,
                                    std::string_view device, Table::Start start,
                                    int64_t expected_keys = 0) const;
  // Does the same for a table that stored data describes. Stored data must always open, so a table
  // whose GPU is gone or full goes on the CPU.
  absl::StatusOr<TablePtr> RestoreTable(std::string_view name, const ParsedSpec& spec,
                                        std::string_view device, Table::Start start,
                                        int64_t expected_keys = 0) const;

  // Picks the device for ops. Under "auto" they run beside `tables`, and without tables on the CPU:
  // an op passes over its data about once, which costs less than copying the data to a GPU and
  // back.
  absl::StatusOr<Device*> ForOps(std::string_view device,
                                 std::span<const TablePtr> tables = {}) const;

  // Leases streams on the devices of `tables`, and on `also` if that is not null.
  absl::StatusOr<Streams> Lease(std::span<const TablePtr> tables,
                                const Device* also = nullptr) const;
  // Does the same for a change. Changes may wait for the disk, so they get only half of a GPU's
  // streams, and lookups always find one.
  absl::StatusOr<Streams> LeaseToChange(std::span<const TablePtr> tables,
                                        const Device* also = nullptr) const;
  // Names the devices of `tables` and `also`, for a reply.
  std::string Describe(std::span<const TablePtr> tables, const Device* also = nullptr) const;

  const Shard& shard() const { return resources_.shard; }
  Device& cpu() const { return *cpu_; }
  bool has_gpu() const { return gpu_ != nullptr; }
  absl::Status Health() const { return gpu_ != nullptr ? gpu_->Health() : absl::OkStatus(); }

 private:
  explicit Placement(TableResources resources);

  // Returns the device that was asked for, or null if the choice is left to the server.
  absl::StatusOr<Device*> Demanded(std::string_view device) const;
  static bool Uses(const Device* device, std::span<const TablePtr> tables, const Device* also);

  TableResources resources_;
  std::unique_ptr<Device> cpu_;
  std::unique_ptr<Device> gpu_;  // It may be null.
  bool gpu_by_default_ = false;  // With this, it is used unless a request says otherwise.
  bool restore_on_cpu_ = false;
  // Counts the GPU's streams that changes may still take.
  struct Turns {
    absl::Mutex mutex;
    absl::CondVar returned;
    int free ABSL_GUARDED_BY(mutex) = CudaOptions().streams / 2;
  };
  std::unique_ptr<Turns> change_turns_ = std::make_unique<Turns>();
  std::string no_gpu_reason_ = "the server runs with --device cpu";
};

}  // namespace sparseops
