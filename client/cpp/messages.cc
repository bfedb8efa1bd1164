#include "client/cpp/messages.h"

#include <algorithm>

#include "kernels/core/buffer.h"
#include "proto/convert.h"

namespace sparseops::client {

void ToMessage(const TableSpec& spec, v1::TableSpec& message) {
  message.set_dim(spec.dim);
  if (spec.rows) message.set_rows(*spec.rows);
  message.set_dtype(spec.dtype);
  if (spec.optimizer) {
    message.mutable_optimizer()->set_name(spec.optimizer->name);
    ToWire(spec.optimizer->settings, *message.mutable_optimizer()->mutable_settings());
  }
  v1::Initializer& init = *message.mutable_init();
  init.set_kind(static_cast<v1::Initializer::Kind>(spec.init.kind));
  init.set_low(spec.init.low);
  init.set_high(spec.init.high);
  init.set_stddev(spec.init.stddev);
  init.set_seed(spec.init.seed);
}

void ToMessage(std::span<const Feature> features,
               google::protobuf::RepeatedPtrField<v1::Feature>& message) {
  message.Reserve(static_cast<int>(features.size()));
  for (const Feature& feature : features) {
    v1::Feature& added = *message.Add();
    added.set_table(feature.table);
    added.set_pooling(static_cast<v1::Pooling>(feature.pooling));
    if (feature.padding_key) added.set_padding_key(*feature.padding_key);
  }
}

void AddTensors(const Batch& batch, std::vector<NamedTensor>& tensors) {
  tensors.reserve(tensors.size() + 4);
  tensors.push_back({"keys", Narrowed(batch.keys)});
  if (batch.lengths) tensors.push_back({"lengths", Narrowed(*batch.lengths)});
  if (batch.offsets) tensors.push_back({"offsets", Narrowed(*batch.offsets)});
  if (batch.weights) tensors.push_back({"weights", *batch.weights});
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
                 .read_only = message.read_only()};
  if (spec.has_rows()) info.spec.rows = spec.rows();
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
