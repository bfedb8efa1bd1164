#include "server/engine/replay.h"

#include <spdlog/spdlog.h>

#include "absl/cleanup/cleanup.h"
#include "server/engine/alter.h"
#include "server/engine/rows.h"
#include "server/engine/update.h"

namespace sparseops {
namespace {

Tensor View(stored::Ints values) {
  return Tensor::View(DType::kInt64, {std::ssize(values)}, values.data());
}

class Replayer {
 public:
  Replayer(const TablePtr& table, const Streams& streams) : table_(table), streams_(streams) {}

  absl::Status operator()(const stored::Step& step) const {
    UpdateChange change;
    RETURN_IF_ERROR(change.Add(step, *table_, streams_));
    return Commit(change);
  }

  absl::Status operator()(const stored::Write& write) const {
    const int64_t count = std::ssize(write.keys);
    const RecordLayout& layout = table_->layout();
    const int64_t width = write.slot.empty() ? layout.dim : layout.slot_width;
    if (std::ssize(write.rows) != count * width) return Invalid("the rows do not match the keys");
    const Tensor rows = Tensor::View(DType::kFloat32, {count, width}, write.rows.data());
    ASSIGN_OR_RETURN(
        const auto change,
        CheckLoggedWrite(*table_, {.keys = View(write.keys), .rows = rows, .slot = write.slot}));
    return Commit(*change);
  }

  absl::Status operator()(const stored::Delete& deleted) const {
    return Commit(*NewDelete(*table_, View(deleted.keys)));
  }

  absl::Status operator()(const stored::Evict& evict) const {
    if (!table_->keyed()) return Invalid("it evicts nothing");
    table_->Evict(streams_.On(table_->device()), evict.keys);
    return absl::OkStatus();
  }

  absl::Status operator()(const stored::Alter& alter) const {
    ASSIGN_OR_RETURN(TableSpec spec, stored::ToTableSpec(alter.spec));
    if (!CanBecome(*table_->spec(), spec)) return Invalid("it has another layout");
    return table_->Alter(std::move(spec),
                         alter.rules == 0 ? Table::Order::kByKey : Table::Order::kByAge);
  }

  // The store replays the others itself.
  absl::Status operator()(const auto& /*on the catalog*/) const { return absl::OkStatus(); }

 private:
  absl::Status Commit(Change& change) const {
    RequestLedger::Claim claim;
    return Transaction(nullptr, claim, {&table_, 1}, streams_).Commit(change, {&table_, 1});
  }

  const TablePtr& table_;
  const Streams& streams_;
};

}  // namespace

absl::Status Recover(Store& store, const Placement& placement, MemoryBudget& memory, RecoverOn on) {
  const auto make_table = [&](const std::string& name, const TableSpec& spec,
                              const std::string& device, Table::Start start,
                              int64_t keys) -> absl::StatusOr<TablePtr> {
    absl::StatusOr<TablePtr> table =
        placement.NewTable(name, spec, on == RecoverOn::kCpu ? "cpu" : device, start, keys);
    if (const absl::Status refusal = table.status(); !refusal.ok()) {
      ASSIGN_OR_RETURN(table, placement.NewTable(name, spec, "cpu", start, keys));
      spdlog::warn("table {} goes on the CPU: {}", Quoted(name), Cat(refusal.message()));
    }
    (*table)->history().device = device;
    return table;
  };
  const auto apply = [&](const TablePtr& table, const stored::Action& action) -> absl::Status {
    ASSIGN_OR_RETURN(const Streams streams, placement.Lease({&table, 1}));
    RETURN_IF_ERROR(std::visit(Replayer(table, streams), action));
    return table->Shrink(/*any_case=*/false);  // later changes may have taken what that frees
  };

  // Replay grows things at other moments than the calls did, and what fitted then must open now.
  // No call needs the memory yet.
  const int64_t loan = std::min(memory.limit() / 4, INT64_MAX - memory.limit());
  memory.Release(loan);
  const absl::Cleanup repay = [&] { memory.Release(-loan); };
  return store.Recover({make_table, apply});
}

}  // namespace sparseops
