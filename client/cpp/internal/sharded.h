// The calls that take keys, over several shards. The methods are those of Planner.
#pragma once

#include <span>
#include <string>

#include "client/cpp/internal/planner.h"
#include "sparseops/v1/service.pb.h"

namespace sparseops::client::sharded {

Plan<Outputs> Lookup(const Setting& setting, const Batch& batch, const LookupOptions& options);

// These take a request that has all but its tensors.
Plan<Outputs> Read(const Setting& setting, const v1::ReadRequest& request, const Tensor& keys);
Plan<Change> Update(const Setting& setting, const v1::UpdateRequest& request, const Batch& batch,
                    std::span<const Tensor> grads);
Plan<Change> Write(const Setting& setting, const v1::WriteRequest& request, const Tensor& keys,
                   const Tensor& rows);
Plan<Change> Delete(const Setting& setting, const v1::DeleteRequest& request, const Tensor& keys);

}  // namespace sparseops::client::sharded
