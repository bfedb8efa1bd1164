#pragma once

#include <deque>
#include <span>
#include <vector>

#include "kernels/base/hash_map.h"
#include "kernels/ops/step.h"
#include "server/durability/commit.h"
#include "server/engine/batch.h"

namespace sparseops {

// One or more updates that commit together. Each table takes one optimizer step, with all the
// gradients that reach it. The requests, the tables and the logged steps that it is given outlive
// it.
class UpdateChange final : public Change {
 public:
  // Validates and adds an update. `tables` has the table of each feature.
  absl::Status Add(const api::UpdateRequest& request, std::span<const TablePtr> tables,
                   const Streams& streams);
  // Adds a step from the log. It was accepted once, so it is not refused for its values.
  absl::Status Add(const stored::Step& logged, Table& table, const Streams& streams);
  // Groups the gradients by key. It needs no lock; Reserve does it if the caller has not.
  absl::Status Group();

  absl::Status Reserve(const WriterLocks& locks) override;
  Actions Describe() override;
  absl::Status Apply(const PublishLocks& locks) override;
  void Cancel(const WriterLocks& locks) override;

 private:
  struct TableStep {
    Table* table;
    std::optional<double> lr;
    bool in_order;
    std::optional<int64_t> logged_rules;  // Only a step from the log has this.
    float largest_gradient = 0;
    std::vector<BagGradients> sources;
    std::vector<Strided> host_gradients;  // There is one for each source.
    std::optional<GradientGroups> groups;
    TableReservation reservation;
    Bounds bounds;  // These cover the stepped records.
  };

  static absl::StatusOr<StepPlan> Plan(const TableStep& step);
  absl::StatusOr<TableStep*> StepOf(Table& table, const api::UpdateRequest& request);
  stored::Gradients Describe(const BagSet& bags, Strided gradients, int64_t dim);
  // Keeps `values` for as long as the change lives.
  template <typename T>
  std::span<const T> Hold(Buffer<T> values) {
    return tensors_.emplace_back(Tensor::Of(std::move(values))).template span<const T>();
  }

  std::deque<api::CheckedBatch> batches_;
  std::deque<Offsets> logged_offsets_;
  std::deque<BagSet> logged_bags_;
  // The gradients on each device that needs them, and the arrays for the log.
  Tensors tensors_;
  std::vector<TableStep> steps_;
  HashMap<const Table*, size_t> step_of_table_;
  std::vector<StepJob> cpu_jobs_;
  std::vector<StepJob> gpu_jobs_;
};

}  // namespace sparseops
