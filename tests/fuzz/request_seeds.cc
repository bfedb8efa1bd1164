#include "tests/fuzz/request_seeds.h"

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include <cmath>
#include <filesystem>
#include <fstream>

#include "tests/support/tensors.h"

namespace sparseops::fuzz {
namespace {

using google::protobuf::Value;
using Series = std::vector<SeedMessage>;

Tensor Matrix(int64_t rows, int64_t columns, DType dtype = DType::kFloat32) {
  return MakeTensor(dtype, Doubles(rows * columns, 1), {rows, columns});
}

Doubles Numbers(const Value& list) {
  Doubles numbers;
  for (const Value& item : list.list_value().values()) {
    numbers.push_back(item.has_string_value() ? std::stod(item.string_value())
                      : item.has_bool_value() ? item.bool_value()
                                              : item.number_value());
  }
  return numbers;
}

std::string AttributeText(const std::string& name, const Value& value) {
  const double number = value.number_value();
  const std::string text = value.has_string_value() ? "string_value: '" + value.string_value() + "'"
                           : value.has_bool_value() ? Cat("bool_value: ", +value.bool_value())
                           : number == std::trunc(number) ? Cat("int_value: ", int64_t(number))
                                                          : Cat("float_value: ", number);
  return Cat(" attributes {key: '", name, "' value {", text, "}}");
}

SeedMessage FromCase(const google::protobuf::Map<std::string, Value>& fields) {
  SeedMessage call = {"CallOp", "op: '" + fields.at("op").string_value() + "'"};
  for (const auto& [name, value] : fields.at("attrs").struct_value().fields()) {
    call.fields += AttributeText(name, value);
  }
  for (const auto& [name, value] : fields.at("inputs").struct_value().fields()) {
    const auto& tensor = value.struct_value().fields();
    const Doubles shape = Numbers(tensor.at("shape"));
    call.tensors.push_back(
        {name, MakeTensor(*ParseDType(tensor.at("dtype").string_value()),
                          Numbers(tensor.at("data")), Shape(shape.begin(), shape.end()))});
  }
  return call;
}

// A few calls of each op in tests/cases.
void AddCases(std::vector<Series>& seeds) {
  std::map<std::string, int> calls;
  for (const auto& entry : std::filesystem::directory_iterator(CASES)) {
    std::ifstream file(entry.path());
    for (std::string line; std::getline(file, line);) {
      google::protobuf::Struct json;
      if (!google::protobuf::util::JsonStringToMessage(line, &json).ok()) std::abort();
      // JSON's numbers are read as doubles here, which do not hold the largest integers.
      const bool exact = line.find("92233720368547") == line.npos;
      if (!exact || json.fields().contains("error")) continue;
      if (calls[json.fields().at("op").string_value()]++ % 6 == 0) {
        seeds.push_back({FromCase(json.fields())});
      }
    }
  }
}

void AddOtherOps(std::vector<Series>& seeds) {
  const auto add = [&](const char* fields, std::vector<NamedTensor> tensors) {
    seeds.push_back({{"CallOp", fields, std::move(tensors)}});
  };
  add("op: 'cast' attributes {key: 'to' value {string_value: 'int32'}}", {{"x", Matrix(2, 3)}});
  add("op: 'top_k' attributes {key: 'k' value {int_value: 2}}"
      "attributes {key: 'axis' value {int_value: 1}}",
      {{"x", Matrix(2, 3)}});
  add("op: 'cumsum'", {{"x", Longs({1, 2, 3})}});
  add("op: 'dequantize_rowwise' attributes {key: 'bits' value {int_value: 8}}",
      {{"x", Matrix(2, 12, DType::kUInt8)}});
  add("op: 'dense_to_jagged' attributes {key: 'total_L' value {int_value: 4}}",
      {{"dense", Matrix(2, 3)}, {"offsets", Longs({0, 1, 4})}});
  add("op: 'jagged_to_padded_dense' attributes {key: 'max_lengths' value {int_value: 2}}",
      {{"values", Matrix(4, 3)}, {"offsets", Longs({0, 1, 4})}});
  add("op: 'permute_2d_sparse_data'", {{"permute", Longs({1, 0})},
                                       {"lengths", Matrix(2, 2, DType::kInt64)},
                                       {"values", Longs({5, 6, 7, 8})},
                                       {"weights", Floats({1, 2, 3, 4})}});
}

// Each call on each kind of table.
void AddTableCalls(std::vector<Series>& seeds) {
  const auto optimizer = [](const char* name) {
    return Cat("optimizer {name: '", name, "' settings {key: 'lr' value {float_value: 0.1}}}");
  };
  const NamedTensor keys = {"keys", Longs({0, 1, 2, 1})};
  const SeedMessage update = {"Update",
                              "features {table: 't' pooling: POOLING_MEAN} lr: 0.5 "
                              "request_id: '1800000000000-00000000000000ab-1'",
                              {keys, {"lengths", Longs({1, 3})}, {"grad", Matrix(2, 6)}}};
  const std::string infer =
      "model_name: 'table.t' parameters {key: 'pooling' value {string_param: 'mean'}} ";
  const Series calls = {
      {"Lookup",
       "features {table: 't'} features {table: 't' pooling: POOLING_SQRTN padding_key: 1}",
       {keys, {"offsets", Longs({0, 1, 4})}, {"weights", Floats({1, 2, 3, 4})}}},
      {"Lookup",
       "features {table: 't' pooling: POOLING_NONE largest_key: 2} dtype: DATA_TYPE_FLOAT16",
       {keys, {"lengths", Longs({4})}}},
      {"Update", "features {table: 't'} in_order: true", {keys, {"grad", Matrix(4, 6)}}},
      {"Read", "table: 't' missing: MISSING_ZEROS", {keys}},
      {"Write", "table: 't' request_id: 'w'", {keys, {"rows", Matrix(4, 6)}}},
      {"Delete", "table: 't'", {keys}},
      {"Export", "tables: 't'"},
      {"AlterTable", "name: 't' fields: 'admit_after' spec {admit_after: 1}"},
      {"DropTable", "name: 't'"},
      {"GetTable", "name: 't'"},
      {"ListTables", "names: 't'"},
      {"RunUpdateProgram",
       "steps {lookup {features {table: 't'}} inputs {name: 'keys' value: 'keys'} outputs: 'a'}"
       "steps {op {op: 'relu'} inputs {name: 'x' value: 'a'} outputs: 'b'}"
       "steps {update {features {table: 't'}} inputs {name: 'keys' value: 'keys'}"
       "       inputs {name: 'grad' value: 'b'}} outputs: 'b'",
       {keys}},
      {"ModelInfer", infer + "inputs {name: 'keys' datatype: 'UINT64' shape: [2, 2] "
                             "contents {uint64_contents: [0, 1, 2, 1]}} outputs {name: 'output'}"},
      {"ModelStreamInfer", infer + "id: 'a' inputs {name: 'keys' datatype: 'INT16' shape: 2} "
                                   "inputs {name: 'lengths' datatype: 'INT8' shape: 1} "
                                   R"(raw_input_contents: ['\1\0\2\0', '\2'])"},
      {"ModelMetadata", "name: 'bags.t' version: '1'"},
      {"ModelConfig", "name: 'table.t'"},
      {"ModelStatistics", "name: 'table.t'"},
  };
  const std::string specs[] = {
      "rows: 4 init {kind: KIND_NORMAL stddev: 1} " + optimizer("ftrl"),
      "dtype: 'bfloat16' init {kind: KIND_UNIFORM low: -1 high: 1} " + optimizer("adam"),
      "max_rows: 3 ttl: 100 admit_after: 2 " + optimizer("rowwise_adagrad")};
  for (const std::string& spec : specs) {
    const SeedMessage create = {"CreateTable", "name: 't' spec {dim: 6 " + spec + "}"};
    for (const SeedMessage& call : calls) seeds.push_back({create, update, call});
  }
  for (const char* dtype : {"int4", "int8", "float16"}) {
    seeds.push_back(
        {{"CreateTable", Cat("name: 't' spec {dim: 6 dtype: '", dtype, "'}")}, calls[4], calls[0]});
  }

  const NamedTensor share = {"keys", Longs({kShard.KeyAt(0), kShard.KeyAt(1)})};
  const NamedTensor bags = {"bags", Longs({1})};
  const NamedTensor lengths = {"lengths", Longs({2})};
  seeds.push_back(
      {{"CreateTable", "name: 't' spec {dim: 6 " + specs[0] + "}", {}, true},
       {"Update", "features {table: 't'}", {share, bags, lengths, {"grad", Matrix(1, 6)}}},
       {"Lookup", "features {table: 't' largest_key: 3}", {share, bags, lengths}},
       {"Write", "table: 't'", {share, {"rows", Matrix(2, 6)}}},
       {"Export", "tables: 't' keys_only: true"}});

  const auto column = [](const char* name, const char* dtype, const char* shape) {
    return Cat(" columns {name: '", name, "' dtype: DATA_TYPE_", dtype, " shape: ", shape, "}");
  };
  const SeedMessage commit = {"Import", "commit: true"};
  seeds.push_back({{"Import", "headers {name: 't' spec {dim: 6 rows: 4 dtype: 'int8'}" +
                                  column("rows", "FLOAT64", "[4, 6]") + "}"},
                   {"Import", "", {{"rows", Matrix(4, 6, DType::kFloat64)}}},
                   commit,
                   calls[0]});
  seeds.push_back(
      {{"Import",
        "replace: true request_id: 'i' headers {name: 't' step: 3 clock: 9 spec {dim: 6 "
        "max_rows: 3 admit_after: 2 " +
            optimizer("adagrad") + "}" + column("keys", "INT64", "2") +
            column("changed", "INT64", "2") + column("rows", "FLOAT32", "[2, 6]") +
            column("accum", "FLOAT32", "[2, 6]") + column("candidates", "INT64", "[1, 3]") + "}"},
       {"Import",
        "",
        {{"keys", Longs({7, 0})},
         {"changed", Longs({3, 4})},
         {"rows", Matrix(2, 6)},
         {"accum", Matrix(2, 6)}}},
       {"Import", "", {{"candidates", Longs({1, 1, 0}).Reshaped({1, 3})}}},
       commit,
       update});
}

}  // namespace

std::vector<std::vector<SeedMessage>> RequestSeeds() {
  std::vector<Series> seeds = {
      {{"RunProgram",
        "steps {op {op: 'add'} inputs {name: 'a' value: 'a'} inputs {name: 'b' value: 'a'}"
        "       outputs: 'b'} outputs: 'b'",
        {{"a", Matrix(2, 3)}}}},
      {{"ModelInfer",
        "model_name: 'leaky_relu' parameters {key: 'alpha' value {string_param: '0.5'}} "
        "inputs {name: 'x' datatype: 'FP32' shape: 2 contents {fp32_contents: [1, -1]}}"}},
      {{"ModelReady", "name: 'add'"}}};
  for (const char* method : {"ServerLive", "ServerReady", "ServerMetadata", "RepositoryIndex"}) {
    seeds.push_back({{method}});
  }
  AddCases(seeds);
  AddOtherOps(seeds);
  AddTableCalls(seeds);
  return seeds;
}

}  // namespace sparseops::fuzz
