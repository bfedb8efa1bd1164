#include "server/protocols/open_inference/models.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "kernels/base/numbers.h"
#include "kernels/ops/registry.h"
#include "server/protocols/open_inference/datatypes.h"
#include "server/protocols/open_inference/table_model.h"

namespace sparseops::kserve {
namespace {

using inference::InferParameter;
using inference::ModelInferRequest;
using inference::ModelInferResponse;

constexpr std::string_view kTablePrefix = "table.";
// This prefix names the same table, but describes it as taking only keys of shape [B, L]. Tools
// that make up data from a model's metadata would fill the optional inputs too, and random lengths
// never fit.
constexpr std::string_view kBagsPrefix = "bags.";
constexpr int64_t kAnySize = -1;

// Returns the name of the table that a model's name with either prefix stands for.
std::string_view TableOf(std::string_view model) { return model.substr(model.find('.') + 1); }

// The one dtype that metadata lists for an input that takes several.
DType UsualDType(DTypeSet dtypes) {
  for (const DType usual : {DType::kFloat32, DType::kInt64}) {
    if (dtypes.contains(usual)) return usual;
  }
  return *std::ranges::find_if(kDTypes, [&](DType dtype) { return dtypes.contains(dtype); });
}

// Triton's clients add some parameters by themselves, and others concern only its scheduler. None
// of them affects a result.
bool IsIgnoredParameter(std::string_view name) {
  constexpr std::string_view kNames[] = {"priority",       "timeout",      "sequence_id",
                                         "sequence_start", "sequence_end", "binary_data_output"};
  return name.starts_with("triton_") || std::ranges::count(kNames, name) > 0;
}

// Refuses unknown parameters of an input or of a requested output.
template <typename WireTensor>
absl::Status CheckParameters(std::string_view kind, const WireTensor& tensor) {
  for (const auto& [name, unused] : tensor.parameters()) {
    // The last two choose an encoding over HTTP, but KServe's client sends them over gRPC too.
    if (name == "shared_memory_region" || name == "binary_data" || name == "binary_data_size") {
      continue;
    }
    const bool in_region = name == "shared_memory_offset" || name == "shared_memory_byte_size";
    if (in_region && tensor.parameters().contains("shared_memory_region")) continue;
    return Invalid(kind, " ", Quoted(tensor.name()),
                   in_region ? " has no shared_memory_region for its " : " has the unknown ",
                   "parameter ", Quoted(name));
  }
  return absl::OkStatus();
}

absl::Status CheckVersion(std::string_view model, std::string_view wanted, int64_t current) {
  if (wanted.empty() || ToNumber<int64_t>(wanted) == current) return absl::OkStatus();
  return absl::NotFoundError(Cat("model ", Quoted(model), " has no version ", Quoted(wanted),
                                 "; it is at version ", current));
}

absl::StatusOr<Attribute> ReadAttribute(const AttributeSpec& spec, const InferParameter& value) {
  switch (value.parameter_choice_case()) {
    case InferParameter::kBoolParam:
      return Attribute(value.bool_param());
    case InferParameter::kInt64Param:
      return Attribute(value.int64_param());
    case InferParameter::kDoubleParam:
      return Attribute(value.double_param());
    case InferParameter::kUint64Param:
      if (value.uint64_param() > INT64_MAX && spec.name != "padding_key") {
        return Invalid(spec.name, " = ", value.uint64_param(), " does not fit in an int64");
      }
      return Attribute(static_cast<int64_t>(value.uint64_param()));
    case InferParameter::kStringParam: {
      // Numbers may come as text, since Triton's C++ client has no floats and only 32-bit integers.
      const std::string& text = value.string_param();
      if (spec.type == AttributeType::kString) return Attribute(text);
      const auto integer = spec.name == "padding_key" ? ToKey(text) : ToNumber<int64_t>(text);
      if (integer) return Attribute(*integer);
      if (const auto real = ToNumber<double>(text)) return Attribute(*real);
      return Attribute(text);
    }
    case InferParameter::PARAMETER_CHOICE_NOT_SET:
      break;
  }
  return Invalid("parameter ", spec.name, " has no value");
}

// Returns a call that has the attributes and the device that the request's parameters give.
absl::StatusOr<api::OpRequest> ReadParameters(const OpDef& signature,
                                              const ModelInferRequest& request) {
  api::OpRequest read;
  for (const auto& [name, value] : request.parameters()) {
    const auto spec = std::ranges::find(signature.attributes, name, &AttributeSpec::name);
    if (spec != signature.attributes.end()) {
      ASSIGN_OR_RETURN(read.attributes[name], ReadAttribute(*spec, value));
    } else if (name == "device" && signature.run) {
      if (!value.has_string_param()) return Invalid("parameter device must be a string");
      read.device = value.string_param();
    } else if (!IsIgnoredParameter(name)) {
      std::string known = ListNames(signature.attributes);
      if (signature.run) known = signature.attributes.empty() ? "device" : Cat(known, ", device");
      return Invalid("unknown parameter ", Quoted(name), "; known: ", known);
    }
  }
  return read;
}

// Returns the outputs that the request asks for, in its order. An op has some outputs only with
// certain inputs. Since perf_analyzer always lists every output, a request that lists them all is
// not refused for those that are missing.
absl::StatusOr<std::vector<NamedTensor>> SelectOutputs(std::vector<NamedTensor> outputs,
                                                       const OpDef& signature,
                                                       const ModelInferRequest& request) {
  if (request.outputs().empty()) return outputs;
  std::vector<NamedTensor> selected;
  for (const auto& wanted : request.outputs()) {
    const auto output = std::ranges::find(outputs, wanted.name(), &NamedTensor::name);
    if (output != outputs.end()) {
      selected.push_back(*output);
    } else if (request.outputs_size() < std::ssize(signature.outputs)) {
      return Invalid("there is no output ", wanted.name(), " for these inputs, only ",
                     ListNames(outputs));
    }
  }
  return selected;
}

}  // namespace

absl::StatusOr<Model> Model::Find(const api::TableService& tables, std::string_view name,
                                  std::string_view version) {
  if (!name.starts_with(kTablePrefix) && !name.starts_with(kBagsPrefix)) {
    if (const auto op = FindOp(name); op.ok()) {
      RETURN_IF_ERROR(CheckVersion(name, version, 1));
      return Model(name, **op, std::nullopt);
    }
    return absl::NotFoundError(Cat("there is no model ", Quoted(name),
                                   "; a model is an op's name, or table.NAME for a table"));
  }
  ASSIGN_OR_RETURN(const api::TableSummary table, tables.GetSummary(TableOf(name)));
  if (const Shard& shard = tables.shard(); shard.count > 1) {
    return absl::FailedPreconditionError(
        Cat("model ", Quoted(name), ": this server is shard ", shard.index, "/", shard.count,
            " and has only some of the rows; use a sparseops client with every shard's address"));
  }
  RETURN_IF_ERROR(CheckVersion(name, version, table.version));
  return Model(name, TableSignature(), table);
}

absl::StatusOr<std::vector<std::string>> Model::Names(const api::TableService& tables) {
  std::vector<std::string> names;
  for (const OpDef& op : AllOps()) names.emplace_back(op.name);
  ASSIGN_OR_RETURN(const api::ListTablesReply listed, tables.ListTables({}));
  for (const api::TableInfo& table : listed.tables) {
    for (const std::string_view prefix : {kTablePrefix, kBagsPrefix})
      names.push_back(Cat(prefix, table.name));
  }
  std::ranges::sort(names);
  return names;
}

// The output's dtype when each input has its usual one. The registry does not record this, since an
// op decides it as it runs.
DType Model::OutputDType(std::string_view output) const {
  const std::string_view op = signature_->name;
  for (const std::string_view test : {"equal", "less", "greater", "logical_"}) {
    if (op.starts_with(test)) return DType::kBool;
  }
  if (op == "quantize_rowwise") return DType::kUInt8;
  for (const std::string_view index :
       {"rows", "indices", "inverse", "counts", "permuted_lengths"}) {
    if (output == index) return DType::kInt64;
  }
  return DType::kFloat32;
}

inference::ModelConfig Model::Config() const {
  const bool bags = name_.starts_with(kBagsPrefix);
  inference::ModelConfig config;
  config.set_name(Cat(name_));
  config.set_platform("sparseops");
  for (const InputSpec& spec : signature_->inputs) {
    if (bags && spec.optional) continue;
    inference::ModelInput& input = *config.add_input();
    input.set_name(Cat(spec.name));
    input.set_data_type(ToWire(UsualDType(spec.dtypes)));
    input.mutable_dims()->Resize(bags ? 2 : 1, kAnySize);
    input.set_optional(spec.optional);
  }
  for (const std::string_view name : signature_->outputs) {
    inference::ModelOutput& output = *config.add_output();
    output.set_name(Cat(name));
    output.set_data_type(ToWire(OutputDType(name)));
    output.add_dims(kAnySize);
    if (is_table()) output.add_dims(table_->dim);
  }
  return config;
}

inference::ModelMetadataResponse Model::Metadata() const {
  const inference::ModelConfig config = Config();
  inference::ModelMetadataResponse metadata;
  metadata.set_name(config.name());
  metadata.add_versions(Cat(version()));
  metadata.set_platform(config.platform());
  const auto describe = [](const auto& tensor, auto& description) {
    description.set_name(tensor.name());
    description.set_datatype(DatatypeName(tensor.data_type()));
    *description.mutable_shape() = tensor.dims();
  };
  for (const auto& input : config.input()) describe(input, *metadata.add_inputs());
  for (const auto& output : config.output()) describe(output, *metadata.add_outputs());
  return metadata;
}

absl::Status Model::CheckRequest(const ModelInferRequest& request) const {
  const std::vector<std::string_view>& known = signature_->outputs;
  for (const auto& input : request.inputs()) RETURN_IF_ERROR(CheckParameters("input", input));
  uint64_t seen = 0;
  for (const auto& output : request.outputs()) {
    if (output.parameters().contains("classification")) {
      return absl::UnimplementedError(
          Cat("output ", Quoted(output.name()), " has a classification, which is not supported"));
    }
    RETURN_IF_ERROR(CheckParameters("output", output));
    const auto found = std::ranges::find(known, output.name());
    if (found == known.end()) {
      return Invalid("unknown output ", Quoted(output.name()),
                     "; known: ", absl::StrJoin(known, ", ", absl::StreamFormatter()));
    }
    const uint64_t bit = uint64_t{1} << (found - known.begin());
    if (seen & bit) return Invalid("output ", output.name(), " is asked for twice");
    seen |= bit;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<NamedTensor>> Model::Run(const api::TableService& tables,
                                                    const ModelInferRequest& request,
                                                    std::vector<NamedTensor> inputs,
                                                    ModelInferResponse& response) const {
  ASSIGN_OR_RETURN(api::OpRequest call, Within(name_, ReadParameters(*signature_, request)));
  call.op = signature_->name;
  call.inputs = std::move(inputs);
  ASSIGN_OR_RETURN(api::Reply reply,
                   is_table() ? Within(name_, RunTable(tables, TableOf(name_), std::move(call)))
                              : tables.CallOp(call));
  // The table may have been replaced since it was found.
  const int64_t served = is_table() ? reply.versions[0] : version();
  RETURN_IF_ERROR(CheckVersion(name_, request.model_version(), served));
  response.set_model_version(Cat(served));
  auto& parameters = *response.mutable_parameters();
  parameters["device"].set_string_param(std::move(reply.device));
  if (is_table()) parameters["table_version"].set_int64_param(served);
  return Within(name_, SelectOutputs(std::move(reply.tensors), *signature_, request));
}

}  // namespace sparseops::kserve
