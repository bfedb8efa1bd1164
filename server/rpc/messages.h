// Between the messages of sparseops.v1 and the engine's structs, which borrow their text.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/ops/op.h"
#include "server/engine/requests.h"
#include "sparseops/v1/service.pb.h"

namespace sparseops {

// A request's tensors, to be taken out by name.
class TensorArguments {
 public:
  explicit TensorArguments(std::vector<NamedTensor> tensors) : tensors_(std::move(tensors)) {}

  std::optional<Tensor> Optional(std::string_view name);
  absl::StatusOr<Tensor> Required(std::string_view name);
  Tensors All(std::string_view name);
  std::vector<NamedTensor> Rest() { return std::exchange(tensors_, {}); }

  // A tensor that was not taken is a mistake, and is never silently ignored.
  absl::Status CheckNoneLeft() const;

 private:
  std::vector<NamedTensor> tensors_;
};

absl::StatusOr<Missing> FromWire(v1::Missing missing);
absl::StatusOr<TableSpec> FromWire(const v1::TableSpec& spec);
absl::StatusOr<LookupRequest> FromWire(const v1::LookupRequest& wire, TensorArguments& tensors);
absl::StatusOr<UpdateRequest> FromWire(const v1::UpdateRequest& wire, TensorArguments& tensors);
absl::StatusOr<OpRequest> FromWire(const v1::CallOpRequest& wire, TensorArguments& tensors);

v1::TableInfo ToWire(const Table& table);
v1::OpInfo ToWire(const OpDef& op);

}  // namespace sparseops
