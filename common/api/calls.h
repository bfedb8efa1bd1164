// The request and the reply of each call, independent of any protocol. The client builds the
// requests and the engine runs them; service.proto describes the same calls in more detail.
//
// They are plain values, except that a Batch borrows its features. A `request_id` names a change,
// so that a repeat of it is applied only once.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "sparseops/api.h"

namespace sparseops::api {

struct CreateTableRequest {
  std::string name;
  TableSpec spec;
  std::string device;
  bool exist_ok = false;
  std::string request_id;
  std::optional<uint64_t> origin;  // without it, the server derives one from the request id
};

struct AlterTableRequest {
  std::string name;
  std::vector<std::string> fields;  // the names of the settings to take from `spec`
  TableSpec spec;                   // an optimizer keeps the settings that this leaves out
  std::string request_id;
  Expectation expected;
};

struct RenameTableRequest {
  std::string name;
  std::string new_name;
  bool replace = false;
  std::vector<uint64_t> tags;  // empty, or the expected tags of the tables with the two names
  std::string request_id;
};

struct DropTableRequest {
  std::string name;
  std::string request_id;
};

struct ListTablesRequest {
  std::vector<std::string> names;  // when empty, all tables
  bool missing_ok = false;         // skips the names that no table has
};

struct ListTablesReply {
  std::vector<TableInfo> tables;  // sorted by name
  bool importing = false;         // an import is prepared, and waits for its commit
};

// The little that is needed to describe a table as a model. It costs less than a TableInfo.
struct TableSummary {
  int64_t dim = 0;
  int64_t version = 0;
};

struct LookupRequest {
  Batch batch;
  std::optional<Missing> missing;  // without it, each table's default
  DType dtype = DType::kFloat32;   // of the outputs

  // Memory that the service may compute a single float32 output in, if that fits. It is a client's
  // shared region, so the client can write to it at any time.
  std::shared_ptr<void> output_buffer;
  int64_t output_capacity = 0;  // in bytes
};

struct UpdateRequest {
  Batch batch;
  Tensors grads;  // one for each output of the batch's lookup
  std::optional<double> lr;
  bool in_order = false;
  std::string request_id;
};

// The request of Read, Write and Delete. Each of them uses only the fields that concern it.
struct RowsRequest {
  std::string table;
  Tensor keys;
  std::optional<Tensor> rows;
  std::string slot;  // an optimizer slot, or empty for the weights
  Missing missing = Missing::kInitial;
  std::string request_id;
  Expectation expected;
};

struct OpRequest {
  std::string op;
  std::vector<NamedTensor> inputs;
  Attributes attributes;
  std::string device = "auto";
};

struct ProgramStep {
  struct Argument {
    std::string name;   // the call's name for the tensor, such as "keys"
    std::string value;  // an input of the program, or an output of an earlier step
  };

  std::variant<OpRequest, LookupRequest, UpdateRequest> call;  // without its tensors
  std::vector<Argument> inputs;
  std::vector<std::string> outputs;  // names for the call's first outputs
};

struct ProgramRequest {
  std::vector<NamedTensor> inputs;
  std::vector<ProgramStep> steps;
  std::vector<std::string> outputs;
  std::string device = "auto";
  std::string request_id;
};

// The reply of every call that returns tensors or makes a change.
struct Reply {
  std::vector<NamedTensor> tensors;  // on the host
  std::string device;                // where the call ran
  bool repeated = false;             // the change had been applied before, and was not again
  std::vector<int64_t> versions;     // of the tables that it read
  bool read_only = false;            // all the tables that it read are read-only

  // Only a shard fills in the rest, with an entry for each table.
  std::vector<uint64_t> origins;         // of the tables that it read
  std::vector<LookupDefaults> defaults;  // of those, if they are read-only and any has defaults
  std::vector<int64_t> changes;          // how many durable changes each changed table has had
};

// A request's tensors as a list of named ones, which is how the wire and a program's steps pass
// them.
std::vector<NamedTensor> TensorsOf(const LookupRequest& request);
std::vector<NamedTensor> TensorsOf(const UpdateRequest& request);
std::vector<NamedTensor> TensorsOf(const RowsRequest& request);

// The reverse. A tensor that the request has no field for is an error.
absl::Status SetTensors(LookupRequest& request, std::vector<NamedTensor> tensors);
absl::Status SetTensors(UpdateRequest& request, std::vector<NamedTensor> tensors);
absl::Status SetTensors(RowsRequest& request, std::vector<NamedTensor> tensors);
absl::Status SetTensors(OpRequest& request, std::vector<NamedTensor> tensors);
absl::Status SetTensors(ProgramRequest& request, std::vector<NamedTensor> tensors);

}  // namespace sparseops::api
