// Filling in a request's tensors from a list of named ones.
#pragma once

#include <vector>

#include "common/api/requests.h"

namespace sparseops {

// A tensor whose name the request does not know is an error, and is never ignored.
absl::Status SetTensors(LookupRequest& request, std::vector<NamedTensor> tensors);
absl::Status SetTensors(UpdateRequest& request, std::vector<NamedTensor> tensors);
absl::Status SetTensors(RowsRequest& request, std::vector<NamedTensor> tensors);
absl::Status SetTensors(OpRequest& request, std::vector<NamedTensor> tensors);
absl::Status SetTensors(ProgramRequest& request, std::vector<NamedTensor> tensors);

}  // namespace sparseops
