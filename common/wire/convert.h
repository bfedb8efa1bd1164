// Converts attributes and statuses to and from their forms on the wire. messages.h converts whole
// requests and replies.
#pragma once

#include <grpcpp/support/status.h>

#include <optional>

#include "kernels/base/status.h"
#include "sparseops/tensor.h"
#include "sparseops/v1/tensor.pb.h"

namespace sparseops {

using WireAttributes = google::protobuf::Map<std::string, v1::Attribute>;

v1::Attribute ToWire(const Attribute& attribute);
void ToWire(const Attributes& attributes, WireAttributes& wire);
grpc::Status ToWire(const absl::Status& status);

// Returns nothing for an attribute without a value.
std::optional<Attribute> FromWire(const v1::Attribute& wire);
// Refuses an attribute without a value.
absl::StatusOr<Attributes> FromWire(const WireAttributes& wire);
absl::Status FromWire(const grpc::Status& status);

}  // namespace sparseops
