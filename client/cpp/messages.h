// Between the client's structs and the service's messages.
#pragma once

#include <vector>

#include "client/cpp/types.h"
#include "sparseops/v1/service.pb.h"

namespace sparseops::client {

void ToMessage(const TableSpec& spec, v1::TableSpec& message);
void ToMessage(std::span<const Feature> features,
               google::protobuf::RepeatedPtrField<v1::Feature>& message);

// Appends the batch's tensors.
void AddTensors(const Batch& batch, std::vector<NamedTensor>& tensors);

// Keys, lengths or offsets as int32 if they all fit, which halves their bytes on the wire.
Tensor Narrowed(const Tensor& indices);

absl::StatusOr<TableInfo> FromMessage(const v1::TableInfo& message);
OpInfo FromMessage(const v1::OpInfo& message);

}  // namespace sparseops::client
