#include "server/protocols/native/messages.h"

#include "common/wire/convert.h"
#include "common/wire/lookup_defaults.h"
#include "server/engine/program.h"

namespace sparseops {
namespace {

using WireFeatures = google::protobuf::RepeatedPtrField<v1::Feature>;

// The engine's enums have the same values as the wire's.
static_assert(static_cast<int>(Pooling::kNone) == v1::POOLING_NONE);
static_assert(static_cast<int>(Missing::kError) == v1::MISSING_ERROR);
static_assert(static_cast<int>(Initializer::Kind::kNormal) == v1::Initializer::KIND_NORMAL);

absl::StatusOr<Missing> ReadMissing(v1::Missing missing) {
  if (!v1::Missing_IsValid(missing)) return Invalid("unknown missing ", +missing);
  return static_cast<Missing>(missing);
}

absl::StatusOr<DType> ReadDType(v1::DataType dtype) {
  if (dtype != v1::DATA_TYPE_UNSPECIFIED && v1::DataType_IsValid(dtype))
    return static_cast<DType>(dtype);
  return Invalid("unknown dtype ", +dtype);
}

std::string_view ReadDevice(const std::string& device) {
  return device.empty() ? std::string_view("auto") : device;
}

absl::StatusOr<Batch> ReadBatch(const WireFeatures& features) {
  Batch batch;
  batch.features.reserve(features.size());
  for (const v1::Feature& wire : features) {
    if (!v1::Pooling_IsValid(wire.pooling())) return Invalid("unknown pooling ", +wire.pooling());
    batch.features.push_back({.table = wire.table(), .no_padding = wire.no_padding()});
    if (wire.has_pooling()) batch.features.back().pooling = static_cast<Pooling>(wire.pooling());
    if (wire.has_padding_key()) batch.features.back().padding_key = wire.padding_key();
    batch.features.back().expected = FromWire(wire.expected());
    if (wire.has_largest_key()) batch.features.back().largest_key = wire.largest_key();
  }
  return batch;
}

template <typename Wire>
absl::Status ReadCall(const Wire& wire, ProgramStep& step) {
  bool has_own_settings = wire.tensors_size() > 0;
  if constexpr (requires { wire.device(); }) has_own_settings |= !wire.device().empty();
  if constexpr (requires { wire.request_id(); }) has_own_settings |= !wire.request_id().empty();
  if (has_own_settings) return Invalid("tensors, device and request_id belong to the program");
  ASSIGN_OR_RETURN(step.call, FromWire(wire));
  return absl::OkStatus();
}

absl::Status ReadStep(const v1::Step& wire, ProgramStep& step) {
  for (const v1::Step::Argument& argument : wire.inputs()) {
    step.inputs.push_back({argument.name(), argument.value()});
  }
  step.outputs.assign(wire.outputs().begin(), wire.outputs().end());
  if (wire.has_op()) return ReadCall(wire.op(), step);
  if (wire.has_lookup()) return ReadCall(wire.lookup(), step);
  if (wire.has_update()) return ReadCall(wire.update(), step);
  return Invalid("it has no op, lookup or update");
}

v1::TableSpec ToWire(const TableSpec& spec) {
  v1::TableSpec wire;
  wire.set_dim(spec.dim);
  if (spec.rows) wire.set_rows(*spec.rows);
  wire.set_dtype(ToString(spec.format));
  if (spec.retention.max_rows) wire.set_max_rows(*spec.retention.max_rows);
  if (spec.retention.ttl) wire.set_ttl(*spec.retention.ttl);
  wire.set_admit_after(spec.retention.admit_after);
  if (spec.optimizer) {
    wire.mutable_optimizer()->set_name(std::string(spec.optimizer->def().name));
    sparseops::ToWire(spec.optimizer->settings().values(),
                      *wire.mutable_optimizer()->mutable_settings());
  }
  if (!spec.defaults.empty()) *wire.mutable_defaults() = sparseops::ToWire(spec.defaults);
  v1::Initializer& init = *wire.mutable_init();
  init.set_kind(static_cast<v1::Initializer::Kind>(spec.init.kind));
  init.set_low(spec.init.low);
  init.set_high(spec.init.high);
  init.set_stddev(spec.init.stddev);
  init.set_seed(spec.init.seed);
  return wire;
}

}  // namespace

absl::StatusOr<TableSpec> FromWire(const v1::TableSpec& wire) {
  const v1::Initializer& init = wire.init();
  if (!v1::Initializer::Kind_IsValid(init.kind())) return Invalid("unknown init ", +init.kind());
  TableSpec spec = {.dim = wire.dim(),
                    .init = {static_cast<Initializer::Kind>(init.kind()), init.low(), init.high(),
                             init.stddev(), init.seed()}};
  if (wire.has_rows()) spec.rows = wire.rows();
  ASSIGN_OR_RETURN(spec.format, ParseRowFormat(wire.dtype().empty() ? "float32" : wire.dtype()));
  if (wire.has_max_rows()) spec.retention.max_rows = wire.max_rows();
  if (wire.has_ttl()) spec.retention.ttl = wire.ttl();
  if (wire.has_admit_after()) spec.retention.admit_after = wire.admit_after();
  ASSIGN_OR_RETURN(spec.defaults, FromWire(wire.defaults()));
  if (wire.has_optimizer()) {
    ASSIGN_OR_RETURN(Attributes settings, FromWire(wire.optimizer().settings()));
    ASSIGN_OR_RETURN(spec.optimizer,
                     Within("optimizer", Optimizer::Make(wire.optimizer().name(), settings)));
  }
  return spec;
}

absl::StatusOr<TableHeader> FromWire(const v1::TableHeader& wire) {
  TableHeader header = {.name = wire.name(), .step = wire.step(), .clock = wire.clock()};
  ASSIGN_OR_RETURN(header.spec, FromWire(wire.spec()));
  if (!wire.quantized_as().empty()) {
    ASSIGN_OR_RETURN(header.quantized_as, ParseRowFormat(wire.quantized_as()));
  }
  for (const v1::TableHeader::Column& column : wire.columns()) {
    ASSIGN_OR_RETURN(const DType dtype, ReadDType(column.dtype()));
    header.columns.push_back(
        {column.name(), dtype, Shape(column.shape().begin(), column.shape().end())});
    RETURN_IF_ERROR(ByteSize(dtype, header.columns.back().shape).status());
  }
  return header;
}

absl::StatusOr<AlterTableRequest> FromWire(const v1::AlterTableRequest& wire) {
  AlterTableRequest request = {.name = wire.name(),
                               .fields = {wire.fields().begin(), wire.fields().end()},
                               .request_id = wire.request_id(),
                               .expected = FromWire(wire.expected())};
  v1::TableSpec limits = wire.spec();
  if (limits.has_optimizer()) {  // its settings are checked once they have joined the table's
    ASSIGN_OR_RETURN(Attributes settings, FromWire(limits.optimizer().settings()));
    request.optimizer = {limits.optimizer().name(), std::move(settings)};
    limits.clear_optimizer();
  }
  ASSIGN_OR_RETURN(const TableSpec spec, FromWire(limits));
  request.retention = spec.retention;
  request.defaults = spec.defaults;
  return request;
}

absl::StatusOr<LookupRequest> FromWire(const v1::LookupRequest& wire) {
  LookupRequest request;
  if (wire.dtype() != v1::DATA_TYPE_UNSPECIFIED) {
    ASSIGN_OR_RETURN(request.dtype, ReadDType(wire.dtype()));
  }
  ASSIGN_OR_RETURN(request.batch, ReadBatch(wire.features()));
  if (wire.has_missing()) {
    ASSIGN_OR_RETURN(request.missing, ReadMissing(wire.missing()));
  }
  return request;
}

absl::StatusOr<UpdateRequest> FromWire(const v1::UpdateRequest& wire) {
  UpdateRequest request = {.in_order = wire.in_order(), .request_id = wire.request_id()};
  ASSIGN_OR_RETURN(request.batch, ReadBatch(wire.features()));
  if (wire.has_lr()) request.lr = wire.lr();
  return request;
}

absl::StatusOr<RowsRequest> FromWire(const v1::ReadRequest& wire) {
  ASSIGN_OR_RETURN(const Missing missing, ReadMissing(wire.missing()));
  return RowsRequest{.table = wire.table(),
                     .slot = wire.slot(),
                     .missing = missing,
                     .expected = FromWire(wire.expected())};
}

absl::StatusOr<RowsRequest> FromWire(const v1::WriteRequest& wire) {
  return RowsRequest{.table = wire.table(),
                     .slot = wire.slot(),
                     .request_id = wire.request_id(),
                     .expected = FromWire(wire.expected())};
}

absl::StatusOr<RowsRequest> FromWire(const v1::DeleteRequest& wire) {
  return RowsRequest{.table = wire.table(),
                     .request_id = wire.request_id(),
                     .expected = FromWire(wire.expected())};
}

absl::StatusOr<OpRequest> FromWire(const v1::CallOpRequest& wire) {
  ASSIGN_OR_RETURN(Attributes attributes, FromWire(wire.attributes()));
  return OpRequest{wire.op(), {}, std::move(attributes), ReadDevice(wire.device())};
}

absl::StatusOr<ProgramRequest> FromWire(const v1::RunProgramRequest& wire) {
  ProgramRequest request = {.outputs = {wire.outputs().begin(), wire.outputs().end()},
                            .device = ReadDevice(wire.device()),
                            .request_id = wire.request_id()};
  RETURN_IF_ERROR(Within("program", CheckStepCount(wire.steps_size())));
  for (int i = 0; i < wire.steps_size(); ++i) {
    const absl::Status status = ReadStep(wire.steps(i), request.steps.emplace_back());
    if (!status.ok()) return Within(Cat("program: step ", i), status);
  }
  return request;
}

v1::TableInfo ToWire(const Table& table) {
  v1::TableInfo info;
  info.set_name(table.name());
  info.set_tag(table.tag());  // before the spec, so that the spec is no older
  *info.mutable_spec() = ToWire(*table.spec());
  info.set_device(table.device().name());
  info.set_size(table.size());
  info.set_bytes(table.counters().bytes);
  info.set_step(table.step());
  info.set_read_only(table.read_only());
  info.set_version(table.version());
  info.set_lookups(table.counters().lookups);
  info.set_misses(table.counters().misses);
  info.set_evictions(table.counters().evictions);
  info.set_origin(table.origin());
  info.set_changes(table.progress().safe.get());
  info.set_confirmed(table.progress().confirmed.get());
  return info;
}

v1::TableHeader ToWire(const TableHeader& header) {
  v1::TableHeader wire;
  wire.set_name(header.name);
  *wire.mutable_spec() = ToWire(header.spec);
  for (const Column& column : header.columns) {
    v1::TableHeader::Column& entry = *wire.add_columns();
    entry.set_name(column.name);
    entry.set_dtype(static_cast<v1::DataType>(column.dtype));
    entry.mutable_shape()->Add(column.shape.begin(), column.shape.end());
  }
  if (header.quantized_as) wire.set_quantized_as(ToString(*header.quantized_as));
  wire.set_step(header.step);
  wire.set_clock(header.clock);
  return wire;
}

v1::OpInfo ToWire(const OpDef& op) {
  v1::OpInfo info;
  info.set_name(std::string(op.name));
  info.set_summary(std::string(op.summary));
  info.set_notes(std::string(op.notes));
  info.set_host_only(op.host_only);
  for (const InputSpec& spec : op.inputs) {
    v1::OpInfo::Input& input = *info.add_inputs();
    input.set_name(std::string(spec.name));
    input.set_optional(spec.optional);
    for (const DType dtype : kDTypes) {
      if (spec.dtypes.contains(dtype)) input.add_dtypes(static_cast<v1::DataType>(dtype));
    }
  }
  for (const AttributeSpec& spec : op.attributes) {
    v1::OpInfo::Setting& setting = *info.add_attributes();
    setting.set_name(std::string(spec.name));
    setting.set_type(ToString(spec.type));
    setting.set_optional(spec.optional);
    if (spec.default_value) *setting.mutable_default_value() = ToWire(*spec.default_value);
    for (const std::string_view choice : spec.choices) setting.add_choices(std::string(choice));
  }
  for (const std::string_view output : op.outputs) info.add_outputs(std::string(output));
  return info;
}

}  // namespace sparseops
