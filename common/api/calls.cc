#include "common/api/calls.h"

#include <algorithm>

#include "kernels/base/status.h"

namespace sparseops::api {
namespace {

// The field of a request that holds the optional tensor `name`.
struct OptionalField {
  std::string_view name;
  std::optional<Tensor>* tensor;
};

// Moves each tensor to the field of its name. Only "keys" is required.
absl::Status MoveToFields(std::span<NamedTensor> tensors, Tensor& keys,
                          std::initializer_list<OptionalField> others) {
  std::optional<Tensor> given_keys;
  for (auto& [name, tensor] : tensors) {
    const OptionalField* other = std::ranges::find(others, name, &OptionalField::name);
    if (name != "keys" && other == others.end()) return Invalid("unknown tensor ", Quoted(name));
    std::optional<Tensor>& field = name == "keys" ? given_keys : *other->tensor;
    if (field) return Invalid("tensor ", name, " is given twice");
    field = std::move(tensor);
  }
  if (!given_keys) return Invalid("tensor keys is required");
  keys = *std::move(given_keys);
  return absl::OkStatus();
}

std::vector<NamedTensor> BatchTensors(const Batch& batch, std::span<const Tensor> grads) {
  std::vector<NamedTensor> tensors;
  tensors.reserve(4 + grads.size());
  tensors.push_back({"keys", batch.keys});
  if (batch.lengths) tensors.push_back({"lengths", *batch.lengths});
  if (batch.offsets) tensors.push_back({"offsets", *batch.offsets});
  if (batch.weights) tensors.push_back({"weights", *batch.weights});
  if (batch.bags) tensors.push_back({"bags", *batch.bags});
  for (const Tensor& grad : grads) tensors.push_back({"grad", grad});
  return tensors;
}

absl::Status SetBatchTensors(Batch& batch, std::span<NamedTensor> tensors) {
  return MoveToFields(tensors, batch.keys,
                      {{"lengths", &batch.lengths},
                       {"offsets", &batch.offsets},
                       {"weights", &batch.weights},
                       {"bags", &batch.bags}});
}

}  // namespace

std::vector<NamedTensor> TensorsOf(const LookupRequest& request) {
  return BatchTensors(request.batch, {});
}

absl::Status SetTensors(LookupRequest& request, std::vector<NamedTensor> tensors) {
  return SetBatchTensors(request.batch, tensors);
}

std::vector<NamedTensor> TensorsOf(const UpdateRequest& request) {
  return BatchTensors(request.batch, request.grads);
}

absl::Status SetTensors(UpdateRequest& request, std::vector<NamedTensor> tensors) {
  const auto is_grad = [](const NamedTensor& named) { return named.name == "grad"; };
  for (NamedTensor& named : tensors) {
    if (is_grad(named)) request.grads.push_back(std::move(named.tensor));
  }
  std::erase_if(tensors, is_grad);
  return SetBatchTensors(request.batch, tensors);
}

std::vector<NamedTensor> TensorsOf(const RowsRequest& request) {
  if (!request.rows) return {{"keys", request.keys}};
  return {{"keys", request.keys}, {"rows", *request.rows}};
}

absl::Status SetTensors(RowsRequest& request, std::vector<NamedTensor> tensors) {
  return MoveToFields(tensors, request.keys, {{"rows", &request.rows}});
}

absl::Status SetTensors(OpRequest& request, std::vector<NamedTensor> tensors) {
  request.inputs = std::move(tensors);
  return absl::OkStatus();
}

absl::Status SetTensors(ProgramRequest& request, std::vector<NamedTensor> tensors) {
  request.inputs = std::move(tensors);
  return absl::OkStatus();
}

}  // namespace sparseops::api
