// The inputs and outputs of a request whose parameters place them in shared memory.
#pragma once

#include <vector>

#include "kernels/core/tensor.h"
#include "server/protocols/open_inference/datatypes.h"
#include "server/protocols/open_inference/regions.h"

namespace sparseops::kserve {

// It belongs to one call and its thread. It refers to `regions`, `call` and the request, which must
// outlive it.
class SharedTensors {
 public:
  // Shared inputs count as part of a request, which already has `request_bytes`.
  SharedTensors(const Regions& regions, const CallContext& call, int64_t request_bytes,
                int64_t max_request_bytes)
      : regions_(regions),
        call_(call),
        request_bytes_(request_bytes),
        max_request_bytes_(max_request_bytes) {}

  static bool IsShared(const WireInput& input);
  // As ReadInput, for a shared input. The tensor is a copy, which the client cannot change once it
  // has been validated.
  absl::StatusOr<Tensor> Read(const WireInput& input, bool holds_keys);

  // Finds the places of the outputs that the request wants in shared memory.
  absl::Status OpenOutputs(const inference::ModelInferRequest& request);
  bool HasOutput(std::string_view name) const { return FindOutput(name) != nullptr; }
  // Writes the outputs that are shared, or none if one does not fit or the call has been given up.
  absl::Status Write(std::span<const NamedTensor> outputs) const;

 private:
  const Window* FindOutput(std::string_view name) const;

  const Regions& regions_;
  const CallContext& call_;
  int64_t request_bytes_;
  const int64_t max_request_bytes_;
  std::vector<std::pair<std::string_view, Window>> outputs_;
};

}  // namespace sparseops::kserve
