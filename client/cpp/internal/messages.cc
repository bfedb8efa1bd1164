#include "client/cpp/internal/messages.h"

#include <algorithm>
#include <climits>
#include <cstring>

#include "common/wire/codec.h"
#include "common/wire/convert.h"
#include "kernels/base/buffer.h"

namespace sparseops::client {
namespace {

void AddFeatures(std::span<const Feature> features,
                 google::protobuf::RepeatedPtrField<v1::Feature>& message) {
  message.Reserve(static_cast<int>(features.size()));
  for (const Feature& feature : features) {
    v1::Feature& added = *message.Add();
    added.set_table(feature.table);
    if (feature.pooling) added.set_pooling(static_cast<v1::Pooling>(*feature.pooling));
    added.set_no_padding(feature.no_padding);
    if (feature.padding_key) added.set_padding_key(*feature.padding_key);
  }
}

}  // namespace

void ToMessage(const TableSpec& spec, v1::TableSpec& message) {
  message.set_dim(spec.dim);
  if (spec.rows) message.set_rows(*spec.rows);
  message.set_dtype(spec.dtype);
  if (spec.optimizer) ToMessage(*spec.optimizer, *message.mutable_optimizer());
  if (spec.max_rows) message.set_max_rows(*spec.max_rows);
  if (spec.ttl) message.set_ttl(*spec.ttl);
  message.set_admit_after(spec.admit_after);
  AddDefaults(spec.defaults, message);
  v1::Initializer& init = *message.mutable_init();
  init.set_kind(static_cast<v1::Initializer::Kind>(spec.init.kind));
  init.set_low(spec.init.low);
  init.set_high(spec.init.high);
  init.set_stddev(spec.init.stddev);
  init.set_seed(spec.init.seed);
}

void AddDefaults(const LookupDefaults& defaults, v1::TableSpec& message) {
  if (!defaults.pooling.empty()) message.mutable_defaults()->set_pooling(defaults.pooling);
  if (defaults.padding_key) message.mutable_defaults()->set_padding_key(*defaults.padding_key);
  if (!defaults.missing.empty()) message.mutable_defaults()->set_missing(defaults.missing);
}

void ToMessage(const Optimizer& optimizer, v1::Optimizer& message) {
  message.Clear();
  message.set_name(optimizer.name);
  ToWire(optimizer.settings, *message.mutable_settings());
}

void ToMessage(const TableChanges& changes, v1::AlterTableRequest& message) {
  v1::TableSpec& spec = *message.mutable_spec();
  if (changes.optimizer) {
    message.add_fields("optimizer");
    ToMessage(*changes.optimizer, *spec.mutable_optimizer());
  }
  if (!std::holds_alternative<std::monostate>(changes.max_rows)) message.add_fields("max_rows");
  if (const auto* max_rows = std::get_if<int64_t>(&changes.max_rows)) spec.set_max_rows(*max_rows);
  if (!std::holds_alternative<std::monostate>(changes.ttl)) message.add_fields("ttl");
  if (const auto* ttl = std::get_if<double>(&changes.ttl)) spec.set_ttl(*ttl);
  if (changes.admit_after) {
    message.add_fields("admit_after");
    spec.set_admit_after(*changes.admit_after);
  }
  if (changes.pooling) message.add_fields("pooling");
  if (!std::holds_alternative<std::monostate>(changes.padding_key))
    message.add_fields("padding_key");
  if (changes.missing) message.add_fields("missing");
  const auto* key = std::get_if<int64_t>(&changes.padding_key);
  AddDefaults({changes.pooling.value_or(""), key != nullptr ? std::optional(*key) : std::nullopt,
               changes.missing.value_or("")},
              spec);
}

void ToMessage(std::span<const Feature> features, std::optional<Missing> missing, DType dtype,
               v1::LookupRequest& message) {
  AddFeatures(features, *message.mutable_features());
  if (missing) message.set_missing(static_cast<v1::Missing>(*missing));
  message.set_dtype(static_cast<v1::DataType>(dtype));
}

void ToMessage(std::span<const Feature> features, std::optional<double> lr, bool in_order,
               v1::UpdateRequest& message) {
  AddFeatures(features, *message.mutable_features());
  if (lr) message.set_lr(*lr);
  message.set_in_order(in_order);
}

void AddTensors(const Batch& batch, std::vector<NamedTensor>& tensors) {
  tensors.reserve(tensors.size() + 4);
  tensors.push_back({"keys", Narrowed(batch.keys)});
  if (batch.lengths) tensors.push_back({"lengths", Narrowed(*batch.lengths)});
  if (batch.offsets) tensors.push_back({"offsets", Narrowed(*batch.offsets)});
  if (batch.weights) tensors.push_back({"weights", *batch.weights});
}

absl::StatusOr<Tensor> CopyOf(const Tensor& tensor) {
  ASSIGN_OR_RETURN(Tensor copy, Tensor::Allocate(tensor.dtype(), tensor.shape()));
  if (tensor.bytes() > 0) std::memcpy(copy.data(), tensor.data(), tensor.bytes());
  return copy;
}

Tensor Narrowed(const Tensor& indices) {
  constexpr int64_t kMinSize = 2048;
  if (indices.dtype() != DType::kInt64 || indices.size() < kMinSize) return indices;
  const auto wide = indices.span<const uint64_t>();
  if (wide[0] > INT32_MAX) return indices;  // hashed keys show themselves at once
  Buffer<int32_t> narrow(wide.size());
  uint64_t all_bits = 0;
  for (size_t i = 0; i < wide.size(); ++i) {
    all_bits |= wide[i];
    narrow[i] = static_cast<int32_t>(wide[i]);
  }
  return all_bits > INT32_MAX ? indices : Tensor::Of(std::move(narrow), indices.shape());
}

absl::StatusOr<grpc::ByteBuffer> EncodeRequest(const google::protobuf::MessageLite& request,
                                               std::span<const NamedTensor> tensors) {
  constexpr int64_t kMaxTensorBytes = INT_MAX - 2 * kMaxFieldBytes;
  int64_t bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    ASSIGN_OR_RETURN(const int64_t size, Within(name, ByteSize(tensor.dtype(), tensor.shape())));
    if ((bytes += size) > kMaxTensorBytes) {
      return absl::ResourceExhaustedError(
          Cat(name, " brings the request to ", bytes, " bytes; no message can reach 2 GiB"));
    }
  }
  return Encode(request, tensors);
}

absl::StatusOr<std::vector<NamedTensor>> DecodeReply(const grpc::ByteBuffer& buffer,
                                                     google::protobuf::MessageLite& reply,
                                                     const Tensor* into) {
  const auto allocate = [&](DType dtype, Shape shape) -> absl::StatusOr<Tensor> {
    const Tensor* const first = std::exchange(into, nullptr);
    if (first != nullptr && first->dtype() == dtype && first->shape() == shape) return *first;
    return Tensor::Allocate(dtype, std::move(shape));
  };
  auto tensors = Decode(buffer, reply, allocate, INT_MAX);
  if (tensors.ok() || !absl::IsInvalidArgument(tensors.status())) return tensors;
  return absl::InternalError(Cat("the server's reply: ", tensors.status().message()));
}

absl::StatusOr<Outputs> DecodeOutputs(const grpc::ByteBuffer& buffer, v1::TensorsReply& reply,
                                      std::optional<size_t> count, const Tensor* into) {
  ASSIGN_OR_RETURN(std::vector<NamedTensor> named, DecodeReply(buffer, reply, into));
  if (count && named.size() != *count) {
    return absl::InternalError(
        Cat("the server's reply has ", named.size(), " tensors, not ", *count));
  }
  Outputs outputs{.device = reply.device(),
                  .versions = {reply.versions().begin(), reply.versions().end()},
                  .repeated = reply.repeated()};
  outputs.tensors.reserve(named.size());
  for (NamedTensor& output : named) outputs.tensors.push_back(std::move(output.tensor));
  return outputs;
}

absl::StatusOr<TableInfo> FromMessage(const v1::TableInfo& message) {
  const v1::TableSpec& spec = message.spec();
  const v1::Initializer& init = spec.init();
  TableInfo info{.name = message.name(),
                 .spec = {.dim = spec.dim(),
                          .dtype = spec.dtype(),
                          .init = {static_cast<Initializer::Kind>(init.kind()), init.low(),
                                   init.high(), init.stddev(), init.seed()}},
                 .device = message.device(),
                 .size = message.size(),
                 .bytes = message.bytes(),
                 .step = message.step(),
                 .read_only = message.read_only(),
                 .version = message.version(),
                 .lookups = message.lookups(),
                 .misses = message.misses(),
                 .evictions = message.evictions()};
  if (spec.has_max_rows()) info.spec.max_rows = spec.max_rows();
  if (spec.has_ttl()) info.spec.ttl = spec.ttl();
  if (spec.has_admit_after()) info.spec.admit_after = spec.admit_after();
  if (spec.has_rows()) info.spec.rows = spec.rows();
  const v1::LookupDefaults& defaults = spec.defaults();
  info.spec.defaults = {.pooling = defaults.pooling(), .missing = defaults.missing()};
  if (defaults.has_padding_key()) info.spec.defaults.padding_key = defaults.padding_key();
  if (spec.has_optimizer()) {
    ASSIGN_OR_RETURN(Attributes settings, FromWire(spec.optimizer().settings()));
    info.spec.optimizer = {spec.optimizer().name(), std::move(settings)};
  }
  return info;
}

OpInfo FromMessage(const v1::OpInfo& message) {
  OpInfo op{.name = message.name(),
            .summary = message.summary(),
            .outputs = {message.outputs().begin(), message.outputs().end()},
            .notes = message.notes(),
            .host_only = message.host_only()};
  for (const v1::OpInfo::Input& input : message.inputs()) {
    op.inputs.push_back({.name = input.name(), .optional = input.optional()});
    // A newer server's other dtypes are left out: this client cannot send them.
    for (DType dtype : kDTypes) {
      if (std::ranges::count(input.dtypes(), static_cast<int>(dtype)) > 0) {
        op.inputs.back().dtypes.push_back(dtype);
      }
    }
  }
  for (const v1::OpInfo::Setting& setting : message.attributes()) {
    op.attributes.push_back({.name = setting.name(),
                             .type = setting.type(),
                             .default_value = FromWire(setting.default_value()),
                             .choices = {setting.choices().begin(), setting.choices().end()},
                             .optional = setting.optional()});
  }
  return op;
}

}  // namespace sparseops::client
