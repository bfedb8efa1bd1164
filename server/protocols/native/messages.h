// Between the messages of sparseops.v1 and the engine's structs, which borrow their text.
#pragma once

#include "common/api/requests.h"
#include "common/api/transfer.h"
#include "kernels/ops/op.h"
#include "server/tables/table.h"
#include "sparseops/v1/service.pb.h"

namespace sparseops {

inline Expectation FromWire(const v1::Expectation& wire) {
  return {wire.tag(), wire.confirmed(), wire.any_name()};
}
absl::StatusOr<TableSpec> FromWire(const v1::TableSpec& wire);
absl::StatusOr<TableHeader> FromWire(const v1::TableHeader& wire);
absl::StatusOr<AlterTableRequest> FromWire(const v1::AlterTableRequest& wire);

// These leave the tensors for SetTensors.
absl::StatusOr<LookupRequest> FromWire(const v1::LookupRequest& wire);
absl::StatusOr<UpdateRequest> FromWire(const v1::UpdateRequest& wire);
absl::StatusOr<RowsRequest> FromWire(const v1::ReadRequest& wire);
absl::StatusOr<RowsRequest> FromWire(const v1::WriteRequest& wire);
absl::StatusOr<RowsRequest> FromWire(const v1::DeleteRequest& wire);
absl::StatusOr<OpRequest> FromWire(const v1::CallOpRequest& wire);
absl::StatusOr<ProgramRequest> FromWire(const v1::RunProgramRequest& wire);

v1::TableInfo ToWire(const Table& table);
v1::TableHeader ToWire(const TableHeader& header);
v1::OpInfo ToWire(const OpDef& op);

}  // namespace sparseops
