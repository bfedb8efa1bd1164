#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "common/api/requests.h"
#include "kernels/ops/op.h"
#include "server/engine/lookup.h"
#include "server/engine/update.h"
#include "server/tables/catalog.h"

namespace sparseops {

inline constexpr size_t kMaxProgramSteps = 1024;

absl::Status CheckStepCount(size_t steps);

// A program whose names all resolve: values, ops and tables. It borrows the request.
class Program {
 public:
  static absl::StatusOr<Program> Resolve(const ProgramRequest& request, const Catalog& catalog);

  // Every table that it reads or updates, and those that it updates.
  std::span<const TablePtr> tables() const { return tables_; }
  std::span<const TablePtr> updated_tables() const { return updated_tables_; }

  struct Context {
    const Streams& streams;
    Device& device;         // for the ops
    OutputBudget& budget;   // for the results of all steps
    UpdateChange* updates;  // collects them, under the caller's writer locks; null skips them
  };

  // The outputs, wherever they are. All lookups see the tables as they were at one moment.
  absl::StatusOr<Tensors> Run(const Context& context) const;

 private:
  struct Step {
    const ProgramStep* source;
    const OpDef* op = nullptr;
    std::vector<TablePtr> tables;
    std::vector<size_t> inputs;  // values are numbered: the inputs, then each step's outputs
    size_t first_output = 0;
  };

  explicit Program(const ProgramRequest& request) : request_(&request) {}

  absl::Status FindTables(const Catalog& catalog);
  absl::Status ResolveCall(Step& step);
  absl::StatusOr<Tensors> RunStep(const Step& step, std::vector<NamedTensor> arguments,
                                  const Context& context, LookupCounts& counts) const;

  const ProgramRequest* request_;
  std::vector<Step> steps_;
  std::vector<size_t> outputs_;
  std::vector<size_t> last_use_;  // of each value: a step, or past the last for an output
  std::vector<TablePtr> tables_;
  std::vector<TablePtr> updated_tables_;
};

}  // namespace sparseops
