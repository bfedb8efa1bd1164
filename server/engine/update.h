#pragma once

#include <deque>
#include <span>
#include <vector>

#include "kernels/ops/step.h"
#include "server/engine/batch.h"
#include "server/tables/commit.h"

namespace sparseops {

// Updates that commit together. Each table takes one step, with all the gradients that reach it.
class UpdateChange final : public Change {
 public:
  // Validates one more update. `tables` has the table of each feature, and outlives the change.
  absl::Status Add(const UpdateRequest& request, std::span<const TablePtr> tables,
                   const Streams& streams);
  // Groups the gradients by key. It needs no lock; Reserve does it if the caller has not.
  absl::Status Group();

  absl::Status Reserve(const Streams& streams) override;
  absl::Status Apply(const Streams& streams) override;
  void Cancel() override;

 private:
  struct TableStep {
    Table* table;
    std::optional<double> lr;
    bool in_order;
    std::vector<BagGradients> sources;
    std::optional<GradientGroups> groups;
    Table::Reservation reservation;
  };

  absl::StatusOr<TableStep*> StepOf(Table& table, const UpdateRequest& request);

  std::deque<CheckedBatch> batches_;
  Tensors gradients_;  // on each device that needs them
  std::vector<TableStep> steps_;
  absl::flat_hash_map<const Table*, size_t> step_of_table_;
  std::vector<StepJob> cpu_jobs_;
  std::vector<StepJob> gpu_jobs_;
};

}  // namespace sparseops
