#include "server/engine/arguments.h"

#include <algorithm>

namespace sparseops {
namespace {

struct Place {
  std::string_view name;
  std::optional<Tensor>* tensor;
};

// Moves each tensor to the field of its name. "keys" is required, and the `others` are optional.
absl::Status Distribute(std::span<NamedTensor> tensors, Tensor& keys,
                        std::initializer_list<Place> others) {
  std::optional<Tensor> given_keys;
  for (auto& [name, tensor] : tensors) {
    const Place* other = std::ranges::find(others, name, &Place::name);
    if (name != "keys" && other == others.end()) return Invalid("unknown tensor ", Quoted(name));
    std::optional<Tensor>& place = name == "keys" ? given_keys : *other->tensor;
    if (place) return Invalid("tensor ", name, " is given twice");
    place = std::move(tensor);
  }
  if (!given_keys) return Invalid("tensor keys is required");
  keys = *std::move(given_keys);
  return absl::OkStatus();
}

absl::Status SetTensors(Batch& batch, std::span<NamedTensor> tensors) {
  return Distribute(tensors, batch.keys,
                    {{"lengths", &batch.lengths},
                     {"offsets", &batch.offsets},
                     {"weights", &batch.weights},
                     {"bags", &batch.bags}});
}

}  // namespace

absl::Status SetTensors(LookupRequest& request, std::vector<NamedTensor> tensors) {
  return SetTensors(request.batch, tensors);
}

absl::Status SetTensors(UpdateRequest& request, std::vector<NamedTensor> tensors) {
  const auto is_grad = [](const NamedTensor& named) { return named.name == "grad"; };
  for (NamedTensor& named : tensors) {
    if (is_grad(named)) request.grads.push_back(std::move(named.tensor));
  }
  std::erase_if(tensors, is_grad);
  return SetTensors(request.batch, tensors);
}

absl::Status SetTensors(RowsRequest& request, std::vector<NamedTensor> tensors) {
  return Distribute(tensors, request.keys, {{"rows", &request.rows}});
}

absl::Status SetTensors(OpRequest& request, std::vector<NamedTensor> tensors) {
  request.inputs = std::move(tensors);
  return absl::OkStatus();
}

absl::Status SetTensors(ProgramRequest& request, std::vector<NamedTensor> tensors) {
  request.inputs = std::move(tensors);
  return absl::OkStatus();
}

}  // namespace sparseops
