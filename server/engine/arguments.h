// Filling in a request's tensors from a list of named ones.
#pragma once

#include <vector>

#include "common/api/requests.h"

namespace sparseops {

// A tensor that the request has no place for is an error, never silently ignored.
absl::Status SetTensors(LookupRequest& request, std::vector<NamedTensor> tensors);
absl::Status SetTensors(UpdateRequest& request, std::vector<NamedTensor> tensors);
absl::Status SetTensors(RowsRequest& request, std::vector<NamedTensor> tensors);
absl::Status SetTensors(OpRequest& request, std::vector<NamedTensor> tensors);
absl::Status SetTensors(ProgramRequest& request, std::vector<NamedTensor> tensors);

}  // namespace sparseops
