#include "server/tables/placement.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>

#include "kernels/cpu/device.h"

namespace sparseops {
namespace {

struct DeviceName {
  enum class Kind : uint8_t { kAuto, kCpu, kCuda } kind;
  std::optional<int> index;
};

absl::StatusOr<DeviceName> ParseDevice(std::string_view text) {
  if (text.empty() || text == "auto") return DeviceName{DeviceName::Kind::kAuto};
  if (text == "cpu") return DeviceName{DeviceName::Kind::kCpu};
  if (text == "cuda") return DeviceName{DeviceName::Kind::kCuda};
  if (constexpr std::string_view kPrefix = "cuda:"; text.starts_with(kPrefix)) {
    int index = -1;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data() + kPrefix.size(), end, index).ptr == end && index >= 0) {
      return DeviceName{DeviceName::Kind::kCuda, index};
    }
  }
  return Invalid("device ", Quoted(text), " is not one of auto, cpu, cuda, cuda:N");
}

}  // namespace

Placement::Placement(TableResources resources)
    : resources_(resources), cpu_(OpenCpuDevice(resources.workers, resources.host_memory)) {}

absl::StatusOr<Placement> Placement::Open(const DeviceOptions& options, TableResources resources) {
  ASSIGN_OR_RETURN(const DeviceName name, ParseDevice(options.name));
  Placement placement(resources);
  if (name.kind == DeviceName::Kind::kCpu) return placement;
  placement.gpu_by_default_ = name.kind == DeviceName::Kind::kCuda;
  placement.restore_on_cpu_ = options.restore_on_cpu;
  auto gpu =
      options.open_gpu({.index = name.index.value_or(0), .memory_limit = options.memory_limit});
  if (gpu.ok()) {
    placement.gpu_ = *std::move(gpu);
    spdlog::info("using {}", placement.gpu_->name());
    return placement;
  }
  if (placement.gpu_by_default_) return Within(Cat("--device ", options.name), gpu.status());
  placement.no_gpu_reason_ = Cat(gpu.status().message());
  spdlog::info("using the CPU: {}", placement.no_gpu_reason_);
  return placement;
}

absl::StatusOr<Device*> Placement::Demanded(std::string_view device) const {
  ASSIGN_OR_RETURN(const DeviceName name, ParseDevice(device));
  if (name.kind == DeviceName::Kind::kAuto) return gpu_by_default_ ? gpu_.get() : nullptr;
  if (name.kind == DeviceName::Kind::kCpu) return cpu_.get();
  if (gpu_ != nullptr && (!name.index || Cat("cuda:", *name.index) == gpu_->name())) {
    return gpu_.get();
  }
  return absl::FailedPreconditionError(
      Cat("device ", device, " is not available: ",
          gpu_ != nullptr ? Cat("the server uses ", gpu_->name()) : no_gpu_reason_));
}

absl::StatusOr<TablePtr> Placement::NewTable(std::string_view name, const ParsedSpec& spec,
                                             std::string_view device, Table::Start start,
                                             int64_t expected_keys) const {
  const auto create = [&](Device& on) -> absl::StatusOr<TablePtr> {
    ASSIGN_OR_RETURN(TablePtr table,
                     Table::Create(std::string(name), spec, on, resources_, start, expected_keys));
    table->history().device = device;
    return table;
  };
  ASSIGN_OR_RETURN(Device* const demanded, Demanded(device));
  if (demanded != nullptr) return create(*demanded);
  if (gpu_ != nullptr) {
    absl::StatusOr<TablePtr> table = create(*gpu_);
    if (!absl::IsResourceExhausted(table.status())) return table;
    spdlog::info("table {} goes on the CPU, as it does not fit on {}: {}", Quoted(name),
                 gpu_->name(), Cat(table.status().message()));
  }
  return create(*cpu_);
}

absl::StatusOr<TablePtr> Placement::RestoreTable(std::string_view name, const ParsedSpec& spec,
                                                 std::string_view device, Table::Start start,
                                                 int64_t expected_keys) const {
  absl::StatusOr<TablePtr> table =
      NewTable(name, spec, restore_on_cpu_ ? "cpu" : device, start, expected_keys);
  if (const absl::Status refusal = table.status(); !refusal.ok()) {
    ASSIGN_OR_RETURN(table, NewTable(name, spec, "cpu", start, expected_keys));
    spdlog::warn("table {} goes on the CPU: {}", Quoted(name), Cat(refusal.message()));
  }
  (*table)->history().device = device;
  return table;
}

absl::StatusOr<Device*> Placement::ForOps(std::string_view device,
                                          std::span<const TablePtr> tables) const {
  ASSIGN_OR_RETURN(Device* const demanded, Demanded(device));
  if (demanded != nullptr) return demanded;
  return Uses(gpu_.get(), tables, nullptr) ? gpu_.get() : cpu_.get();
}

bool Placement::Uses(const Device* device, std::span<const TablePtr> tables, const Device* also) {
  const auto is_there = [device](const TablePtr& table) { return &table->device() == device; };
  return device != nullptr && (also == device || std::ranges::any_of(tables, is_there));
}

absl::StatusOr<Streams> Placement::Lease(std::span<const TablePtr> tables,
                                         const Device* also) const {
  return Streams::Lease(*cpu_, Uses(gpu_.get(), tables, also) ? gpu_.get() : nullptr);
}

absl::StatusOr<Streams> Placement::LeaseToChange(std::span<const TablePtr> tables,
                                                 const Device* also) const {
  if (!Uses(gpu_.get(), tables, also)) return Lease({});
  {
    Turns& turns = *change_turns_;
    const absl::MutexLock lock(&turns.mutex);
    while (turns.free == 0) turns.returned.Wait(&turns.mutex);
    --turns.free;
  }
  const auto give_back = [](Turns* turns) {
    const absl::MutexLock lock(&turns->mutex);
    ++turns->free;
    turns->returned.Signal();
  };
  return Streams::Lease(*cpu_, gpu_.get(), std::shared_ptr<Turns>(change_turns_.get(), give_back));
}

std::string Placement::Describe(std::span<const TablePtr> tables, const Device* also) const {
  if (!Uses(gpu_.get(), tables, also)) return cpu_->name();
  return Uses(cpu_.get(), tables, also) ? Cat(cpu_->name(), ",", gpu_->name()) : gpu_->name();
}

}  // namespace sparseops
