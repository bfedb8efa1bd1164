#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "common/api/checks.h"
#include "kernels/ops/op.h"
#include "server/engine/lookup.h"
#include "server/engine/update.h"
#include "server/tables/catalog.h"

namespace sparseops {

// A program in which every name of a value, an op or a table has been resolved. It is immutable,
// and the request outlives it.
class Program {
 public:
  static absl::StatusOr<Program> Resolve(const api::ProgramRequest& request,
                                         const Catalog& catalog);

  // These return all the tables that it uses, and those of them that it updates.
  std::span<const TablePtr> tables() const { return tables_; }
  std::span<const TablePtr> updated_tables() const { return updated_tables_; }

  struct Context {
    const Streams& streams;
    Device& device;        // The ops run here.
    OutputBudget& budget;  // It limits the results of all steps together.
    // With the writer locks, the updates are added to `updates`. Without them, they are skipped.
    const WriterLocks* writer_locks;
    UpdateChange& updates;
  };

  // Returns the outputs, on whichever device they were computed. All lookups see the tables as they
  // were at one moment.
  absl::StatusOr<Tensors> Run(const Context& context) const;

 private:
  struct Step {
    const api::ProgramStep* source;
    const OpDef* op = nullptr;
    std::vector<TablePtr> tables;
    // Values are numbered: first the program's inputs, then the outputs of each step.
    std::vector<size_t> inputs;
    size_t first_output = 0;
  };

  explicit Program(const api::ProgramRequest& request) : request_(&request) {}

  absl::Status FindTables(const Catalog& catalog);
  absl::Status ResolveCall(Step& step);
  absl::StatusOr<Tensors> RunStep(const Step& step, std::vector<NamedTensor> arguments,
                                  const Context& context, const ReadAccess* access,
                                  LookupCounts& counts) const;

  const api::ProgramRequest* request_;
  std::vector<Step> steps_;
  std::vector<size_t> outputs_;
  // The last step that uses each value. For an output, it is one past the last step.
  std::vector<size_t> last_use_;
  std::vector<TablePtr> tables_;
  std::vector<TablePtr> updated_tables_;
};

}  // namespace sparseops
