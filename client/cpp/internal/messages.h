// Between the client's structs and the service's messages.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <vector>

#include "sparseops/types.h"
#include "sparseops/v1/service.pb.h"

namespace sparseops::client {

void ToMessage(const TableSpec& spec, v1::TableSpec& message);
// Leaves those that `defaults` does not have as they are.
void AddDefaults(const LookupDefaults& defaults, v1::TableSpec& message);
void ToMessage(const Optimizer& optimizer, v1::Optimizer& message);
void ToMessage(const TableChanges& changes, v1::AlterTableRequest& message);
void ToMessage(std::span<const Feature> features, std::optional<Missing> missing, DType dtype,
               v1::LookupRequest& message);
void ToMessage(std::span<const Feature> features, std::optional<double> lr, bool in_order,
               v1::UpdateRequest& message);

// Appends the batch's tensors.
void AddTensors(const Batch& batch, std::vector<NamedTensor>& tensors);

absl::StatusOr<Tensor> CopyOf(const Tensor& tensor);

// Keys, lengths or offsets as int32 if they all fit, which halves their bytes on the wire.
Tensor Narrowed(const Tensor& indices);

// As Encode, but refuses what would be too large for protobuf.
absl::StatusOr<grpc::ByteBuffer> EncodeRequest(const google::protobuf::MessageLite& request,
                                               std::span<const NamedTensor> tensors = {});

// As Decode, but a malformed message is the server's fault.
absl::StatusOr<std::vector<NamedTensor>> DecodeReply(const grpc::ByteBuffer& buffer,
                                                     google::protobuf::MessageLite& reply,
                                                     const Tensor* into = nullptr);

// `count` is how many outputs there must be, if that is known.
absl::StatusOr<Outputs> DecodeOutputs(const grpc::ByteBuffer& buffer, v1::TensorsReply& reply,
                                      std::optional<size_t> count, const Tensor* into = nullptr);

absl::StatusOr<TableInfo> FromMessage(const v1::TableInfo& message);
OpInfo FromMessage(const v1::OpInfo& message);

}  // namespace sparseops::client
