// Converts the types of common/api to and from the messages of sparseops.v1. The client and the
// server use the same functions, in opposite directions.
//
// ToWire fills in an empty message. FromWire refuses only what the api's types cannot hold, such as
// an unknown enum value. Where it takes a message that is not const, it moves the strings out of it
// to save their allocations. Neither touches the tensors, which codec.h carries apart.
#pragma once

#include <optional>
#include <vector>

#include "common/api/calls.h"
#include "common/api/transfer.h"
#include "sparseops/v1/service.pb.h"

namespace sparseops {

// These two also take a message that is not empty, and keep the settings that they do not set.
void ToWire(const api::Optimizer& optimizer, v1::Optimizer& wire);
void ToWire(const api::LookupDefaults& defaults, v1::TableSpec& wire);

void ToWire(const api::TableSpec& spec, v1::TableSpec& wire);
absl::StatusOr<api::TableSpec> FromWire(const v1::TableSpec& wire);

void ToWire(const api::TableInfo& info, v1::TableInfo& wire);
absl::StatusOr<api::TableInfo> FromWire(const v1::TableInfo& wire);

void ToWire(const api::Column& column, v1::TableHeader::Column& wire);
absl::StatusOr<api::Column> FromWire(const v1::TableHeader::Column& wire);

void ToWire(const api::TableHeader& header, v1::TableHeader& wire);
absl::StatusOr<api::TableHeader> FromWire(const v1::TableHeader& wire);

void ToWire(const api::ImportCommit& commit, v1::ImportRequest& wire);
absl::StatusOr<api::ImportCommit> CommitFromWire(const v1::ImportRequest& wire);

void ToWire(const api::ImportReply& reply, v1::ImportReply& wire);
absl::StatusOr<api::ImportReply> FromWire(const v1::ImportReply& wire);

// This has no ToWire, because a server describes its ops straight from their registry.
api::OpInfo FromWire(const v1::OpInfo& wire);

void ToWire(const api::CreateTableRequest& request, v1::CreateTableRequest& wire);
absl::StatusOr<api::CreateTableRequest> FromWire(const v1::CreateTableRequest& wire);

void ToWire(const api::AlterTableRequest& request, v1::AlterTableRequest& wire);
absl::StatusOr<api::AlterTableRequest> FromWire(const v1::AlterTableRequest& wire);

void ToWire(const api::RenameTableRequest& request, v1::RenameTableRequest& wire);
absl::StatusOr<api::RenameTableRequest> FromWire(const v1::RenameTableRequest& wire);

void ToWire(const api::DropTableRequest& request, v1::DropTableRequest& wire);
absl::StatusOr<api::DropTableRequest> FromWire(const v1::DropTableRequest& wire);

void ToWire(const api::ListTablesRequest& request, v1::ListTablesRequest& wire);
absl::StatusOr<api::ListTablesRequest> FromWire(const v1::ListTablesRequest& wire);

void ToWire(const api::ListTablesReply& reply, v1::ListTablesReply& wire);
absl::StatusOr<api::ListTablesReply> FromWire(const v1::ListTablesReply& wire);

// Holds the features that a decoded request's batches borrow. It starts empty, and must outlive the
// request.
using FeatureStorage = std::vector<api::Feature>;

void ToWire(const api::LookupRequest& request, v1::LookupRequest& wire);
absl::StatusOr<api::LookupRequest> FromWire(v1::LookupRequest& wire, FeatureStorage& features);

void ToWire(const api::UpdateRequest& request, v1::UpdateRequest& wire);
absl::StatusOr<api::UpdateRequest> FromWire(v1::UpdateRequest& wire, FeatureStorage& features);

void ToWire(const api::RowsRequest& request, v1::ReadRequest& wire);
absl::StatusOr<api::RowsRequest> FromWire(v1::ReadRequest& wire);

void ToWire(const api::RowsRequest& request, v1::WriteRequest& wire);
absl::StatusOr<api::RowsRequest> FromWire(v1::WriteRequest& wire);

void ToWire(const api::RowsRequest& request, v1::DeleteRequest& wire);
absl::StatusOr<api::RowsRequest> FromWire(v1::DeleteRequest& wire);

void ToWire(const api::OpRequest& request, v1::CallOpRequest& wire);
absl::StatusOr<api::OpRequest> FromWire(v1::CallOpRequest& wire);

void ToWire(const api::ProgramRequest& request, v1::RunProgramRequest& wire);
absl::StatusOr<api::ProgramRequest> FromWire(v1::RunProgramRequest& wire, FeatureStorage& features);

// These serve for a ChangeReply too, whose fields are a subset of a TensorsReply's.
void ToWire(const api::Reply& reply, v1::TensorsReply& wire);
absl::StatusOr<api::Reply> FromWire(const v1::TensorsReply& wire);

}  // namespace sparseops
