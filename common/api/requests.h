// What the engine takes and gives, free of any protocol. service.proto describes the same calls.
// Text is borrowed from the caller.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/api/expectation.h"
#include "common/api/table_spec.h"
#include "kernels/ops/pool.h"
#include "sparseops/tensor.h"

namespace sparseops {

struct CreateTableRequest {
  std::string_view name;
  TableSpec spec;
  std::string_view device;
  bool exist_ok = false;
  std::string_view request_id;
  std::optional<uint64_t> origin;  // see Table::origin; without it, it follows from the request id
};

struct RenameTableRequest {
  std::string_view name;
  std::string_view new_name;
  bool replace = false;
  std::span<const uint64_t> tags;  // none, or those expected of the two names' tables
  std::string_view request_id;
};

struct AlterTableRequest {
  std::string_view name;
  std::vector<std::string_view> fields;        // which of the settings below to take
  std::optional<OptimizerSettings> optimizer;  // the settings that it leaves out stay
  Retention retention;
  LookupDefaults defaults;
  std::string_view request_id;
  Expectation expected;
};

struct Feature {
  std::string_view table;
  // Without them, the table's defaults apply.
  std::optional<Pooling> pooling;
  std::optional<int64_t> padding_key;
  bool no_padding = false;
  std::optional<uint64_t> largest_key;  // over all shards
  Expectation expected;
};

// Keys in TorchRec's layout.
struct Batch {
  std::vector<Feature> features;
  Tensor keys;
  std::optional<Tensor> lengths;
  std::optional<Tensor> offsets;
  std::optional<Tensor> weights;
  std::optional<Tensor> bags;  // of each feature, in a shard's part of a batch
};

struct LookupRequest {
  Batch batch;
  std::optional<Missing> missing;  // without it, each table's default
  DType dtype = DType::kFloat32;   // of the outputs
  // Where a single float32 output may be computed. Others may write there, too.
  Memory room;
  int64_t room_bytes = 0;
};

struct UpdateRequest {
  Batch batch;
  Tensors grads;  // one for each output of the lookup
  std::optional<double> lr;
  bool in_order = false;
  std::string_view request_id;
};

// For Read, Write and Delete, each of which takes the fields that concern it.
struct RowsRequest {
  std::string_view table;
  Tensor keys;
  std::optional<Tensor> rows;
  std::string_view slot;
  Missing missing = Missing::kInitial;
  std::string_view request_id;
  Expectation expected;
};

struct OpRequest {
  std::string_view op;
  std::vector<NamedTensor> inputs;
  Attributes attributes;
  std::string_view device = "auto";
};

struct ProgramStep {
  struct Argument {
    std::string_view name;   // the call's name for the tensor
    std::string_view value;  // an input of the program, or an output of an earlier step
  };

  std::variant<OpRequest, LookupRequest, UpdateRequest> call;  // without its tensors
  std::vector<Argument> inputs;
  std::vector<std::string_view> outputs;  // names for the call's first outputs
};

struct ProgramRequest {
  std::vector<NamedTensor> inputs;
  std::vector<ProgramStep> steps;
  std::vector<std::string_view> outputs;
  std::string_view device = "auto";
  std::string_view request_id;
};

struct Reply {
  std::vector<NamedTensor> tensors;      // on the host
  std::string device;                    // where the call ran
  bool repeated = false;                 // its change had been applied before, and was not again
  std::vector<int64_t> versions;         // of the tables that it read
  std::vector<uint64_t> origins;         // of those too, on a shard
  bool read_only = false;                // all of them are
  std::vector<LookupDefaults> defaults;  // of those, if they are a shard's and any has some
  std::vector<int64_t> changes;  // TableProgress::safe of the tables that it changed, on a shard
};

}  // namespace sparseops
