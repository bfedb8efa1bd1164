#pragma once

#include <deque>
#include <span>
#include <vector>

#include "kernels/base/hash_map.h"
#include "kernels/ops/step.h"
#include "server/durability/commit.h"
#include "server/engine/batch.h"

namespace sparseops {

// Updates that commit together. Each table takes one step, with all the gradients that reach it.
class UpdateChange final : public Change {
 public:
  // Validates one more update. `tables` has the table of each feature, and outlives the change.
  absl::Status Add(const UpdateRequest& request, std::span<const TablePtr> tables,
                   const Streams& streams);
  // The same for a step from the log, which was accepted once and so is not refused.
  absl::Status Add(const stored::Step& logged, Table& table, const Streams& streams);
  // Groups the gradients by key. It needs no lock; Reserve does it if the caller has not.
  absl::Status Group();

  absl::Status Reserve(const Streams& streams) override;
  Actions Describe() override;
  absl::Status Apply(const Streams& streams) override;
  void Cancel() override;

 private:
  struct TableStep {
    Table* table;
    std::optional<double> lr;
    bool in_order;
    std::optional<int64_t> logged_rules;  // for a step from the log
    float largest_gradient = 0;
    std::vector<BagGradients> sources;
    std::vector<Strided> host_gradients;  // of each source
    std::optional<GradientGroups> groups;
    Table::Reservation reservation;
    Bounds bounds;  // on the stepped records
  };

  static absl::StatusOr<StepPlan> Plan(const TableStep& step);
  absl::StatusOr<TableStep*> StepOf(Table& table, const UpdateRequest& request);
  stored::Gradients Describe(const BagSet& bags, Strided gradients, int64_t dim);
  // The change keeps it alive.
  template <typename T>
  std::span<const T> Hold(Buffer<T> values) {
    return tensors_.emplace_back(Tensor::Of(std::move(values))).template span<const T>();
  }

  std::deque<CheckedBatch> batches_;
  std::deque<Offsets> logged_offsets_;
  std::deque<BagSet> logged_bags_;
  Tensors tensors_;  // the gradients on each device that needs them, and what is logged
  std::vector<TableStep> steps_;
  HashMap<const Table*, size_t> step_of_table_;
  std::vector<StepJob> cpu_jobs_;
  std::vector<StepJob> gpu_jobs_;
};

}  // namespace sparseops
