// Ops and tables as models: each op under its name, and each table as "table.NAME" and "bags.NAME".
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/api/table_service.h"
#include "kernels/ops/op.h"
#include "open_inference.pb.h"

namespace sparseops::kserve {

// An op or a table, found for one call. It is immutable.
class Model {
 public:
  // `name` must outlive the model. An empty `version` means the current one, which is the only one
  // there is. A table on a shard is FAILED_PRECONDITION, since it has only some of the rows.
  static absl::StatusOr<Model> Find(const api::TableService& tables, std::string_view name,
                                    std::string_view version);
  static absl::StatusOr<std::vector<std::string>> Names(const api::TableService& tables);

  bool is_table() const { return table_.has_value(); }
  // A table's own version, and 1 for an op.
  int64_t version() const { return is_table() ? table_->version : 1; }

  // These list one datatype for each tensor, as the protocol requires, though most ops take
  // several.
  inference::ModelMetadataResponse Metadata() const;
  inference::ModelConfig Config() const;

  // Refuses outputs that the model lacks, and parameters of tensors that would be ignored.
  absl::Status CheckRequest(const inference::ModelInferRequest& request) const;

  // Returns the outputs that were asked for, and sets the response's version and parameters.
  absl::StatusOr<std::vector<NamedTensor>> Run(const api::TableService& tables,
                                               const inference::ModelInferRequest& request,
                                               std::vector<NamedTensor> inputs,
                                               inference::ModelInferResponse& response) const;

 private:
  Model(std::string_view name, const OpDef& signature, std::optional<api::TableSummary> table)
      : name_(name), signature_(&signature), table_(table) {}

  DType OutputDType(std::string_view output) const;

  std::string_view name_;
  const OpDef* signature_;
  std::optional<api::TableSummary> table_;
};

}  // namespace sparseops::kserve
