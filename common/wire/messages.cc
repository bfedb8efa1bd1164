#include "common/wire/messages.h"

#include <algorithm>

#include "common/api/checks.h"
#include "common/wire/convert.h"

namespace sparseops {
namespace {

using WireFeatures = google::protobuf::RepeatedPtrField<v1::Feature>;

// The api's enums have the same values as the wire's.
static_assert(static_cast<int>(api::Pooling::kNone) == v1::POOLING_NONE);
static_assert(static_cast<int>(api::Missing::kError) == v1::MISSING_ERROR);
static_assert(static_cast<int>(api::Initializer::Kind::kNormal) == v1::Initializer::KIND_NORMAL);
static_assert(static_cast<int>(api::ImportCommit::Role::kRestore) ==
              v1::ImportRequest::ROLE_RESTORE);
static_assert(static_cast<int>(DType::kFloat64) == v1::DATA_TYPE_FLOAT64);

absl::StatusOr<api::Missing> ReadMissing(v1::Missing missing) {
  if (!v1::Missing_IsValid(missing)) return Invalid("unknown missing ", +missing);
  return static_cast<api::Missing>(missing);
}

absl::StatusOr<DType> ReadDType(v1::DataType dtype) {
  if (dtype == v1::DATA_TYPE_UNSPECIFIED || !v1::DataType_IsValid(dtype)) {
    return Invalid("unknown dtype ", +dtype);
  }
  return static_cast<DType>(dtype);
}

std::string ReadDevice(const std::string& device) { return device.empty() ? "auto" : device; }

// The value of an `optional` field.
template <typename T>
std::optional<T> If(bool present, T value) {
  return present ? std::optional(value) : std::nullopt;
}

template <typename Repeated>
auto ToVector(const Repeated& values) {
  return std::vector(values.begin(), values.end());
}

template <typename Values, typename Repeated>
void Append(const Values& values, Repeated* field) {
  field->Add(values.begin(), values.end());
}

void WriteDefaults(const api::LookupDefaults& defaults, v1::LookupDefaults& wire) {
  if (!defaults.pooling.empty()) wire.set_pooling(defaults.pooling);
  if (defaults.padding_key) wire.set_padding_key(*defaults.padding_key);
  if (!defaults.missing.empty()) wire.set_missing(defaults.missing);
}

api::LookupDefaults ReadDefaults(const v1::LookupDefaults& wire) {
  return {wire.pooling(), If(wire.has_padding_key(), wire.padding_key()), wire.missing()};
}

// `wire` is any message with a field `expected`.
template <typename Wire>
void WriteExpectation(const api::Expectation& expected, Wire& wire) {
  if (expected.tag == 0) return;
  wire.mutable_expected()->set_tag(expected.tag);
  wire.mutable_expected()->set_confirmed(expected.confirmed);
  wire.mutable_expected()->set_any_name(expected.any_name);
}

template <typename Wire>
api::Expectation ReadExpectation(const Wire& wire) {
  return {wire.expected().tag(), wire.expected().confirmed(), wire.expected().any_name()};
}

void WriteFeatures(std::span<const api::Feature> features, WireFeatures& list) {
  list.Reserve(static_cast<int>(features.size()));
  for (const api::Feature& feature : features) {
    v1::Feature& wire = *list.Add();
    wire.set_table(feature.table);
    if (feature.pooling) wire.set_pooling(static_cast<v1::Pooling>(*feature.pooling));
    if (feature.padding_key) wire.set_padding_key(*feature.padding_key);
    wire.set_no_padding(feature.no_padding);
    if (feature.largest_key) wire.set_largest_key(*feature.largest_key);
    WriteExpectation(feature.expected, wire);
  }
}

// Appends the features to `storage`, and returns where they are.
absl::StatusOr<std::span<const api::Feature>> ReadFeatures(WireFeatures& list,
                                                           FeatureStorage& storage) {
  // Copying a blank feature is faster than the `rep stos` with which GCC would zero each one.
  storage.resize(storage.size() + list.size(), api::Feature());
  const std::span features = std::span(storage).last(list.size());
  for (int i = 0; i < list.size(); ++i) {
    const v1::Feature& wire = list[i];
    if (!v1::Pooling_IsValid(wire.pooling())) return Invalid("unknown pooling ", +wire.pooling());
    api::Feature& feature = features[i];
    feature.table.swap(*list[i].mutable_table());
    if (wire.has_pooling()) feature.pooling = static_cast<api::Pooling>(wire.pooling());
    if (wire.has_padding_key()) feature.padding_key = wire.padding_key();
    feature.no_padding = wire.no_padding();
    if (wire.has_largest_key()) feature.largest_key = wire.largest_key();
    if (wire.has_expected()) feature.expected = ReadExpectation(wire);
  }
  return features;
}

void WriteStep(const api::ProgramStep& step, v1::Step& wire) {
  for (const auto& [name, value] : step.inputs) {
    v1::Step::Argument& argument = *wire.add_inputs();
    argument.set_name(name);
    argument.set_value(value);
  }
  Append(step.outputs, wire.mutable_outputs());
  if (const auto* op = std::get_if<api::OpRequest>(&step.call)) {
    ToWire(*op, *wire.mutable_op());
    wire.mutable_op()->clear_device();
  } else if (const auto* lookup = std::get_if<api::LookupRequest>(&step.call)) {
    ToWire(*lookup, *wire.mutable_lookup());
  } else {
    ToWire(std::get<api::UpdateRequest>(step.call), *wire.mutable_update());
  }
}

absl::Status ReadStep(v1::Step& wire, FeatureStorage& features, api::ProgramStep& step) {
  for (v1::Step::Argument& argument : *wire.mutable_inputs()) {
    step.inputs.push_back(
        {std::move(*argument.mutable_name()), std::move(*argument.mutable_value())});
  }
  step.outputs = ToVector(wire.outputs());
  if (wire.op().tensors_size() + wire.lookup().tensors_size() + wire.update().tensors_size() > 0 ||
      !wire.op().device().empty() || !wire.update().request_id().empty()) {
    return Invalid("tensors, device and request_id belong to the program");
  }
  if (wire.has_op()) {
    ASSIGN_OR_RETURN(step.call, FromWire(*wire.mutable_op()));
  } else if (wire.has_lookup()) {
    ASSIGN_OR_RETURN(step.call, FromWire(*wire.mutable_lookup(), features));
  } else if (wire.has_update()) {
    ASSIGN_OR_RETURN(step.call, FromWire(*wire.mutable_update(), features));
  } else {
    return Invalid("it has no op, lookup or update");
  }
  return absl::OkStatus();
}

}  // namespace

void ToWire(const api::Optimizer& optimizer, v1::Optimizer& wire) {
  wire.set_name(optimizer.name);
  ToWire(optimizer.settings, *wire.mutable_settings());
}

void ToWire(const api::LookupDefaults& defaults, v1::TableSpec& wire) {
  if (defaults != api::LookupDefaults()) WriteDefaults(defaults, *wire.mutable_defaults());
}

void ToWire(const api::TableSpec& spec, v1::TableSpec& wire) {
  wire.set_dim(spec.dim);
  if (spec.rows) wire.set_rows(*spec.rows);
  wire.set_dtype(spec.dtype);
  if (spec.optimizer) ToWire(*spec.optimizer, *wire.mutable_optimizer());
  v1::Initializer& init = *wire.mutable_init();
  init.set_kind(static_cast<v1::Initializer::Kind>(spec.init.kind));
  init.set_low(spec.init.low);
  init.set_high(spec.init.high);
  init.set_stddev(spec.init.stddev);
  init.set_seed(spec.init.seed);
  if (spec.max_rows) wire.set_max_rows(*spec.max_rows);
  if (spec.ttl) wire.set_ttl(*spec.ttl);
  wire.set_admit_after(spec.admit_after);
  ToWire(spec.defaults, wire);
}

absl::StatusOr<api::TableSpec> FromWire(const v1::TableSpec& wire) {
  const v1::Initializer& init = wire.init();
  if (!v1::Initializer::Kind_IsValid(init.kind())) return Invalid("unknown init ", +init.kind());
  api::TableSpec spec = {.dim = wire.dim(),
                         .rows = If(wire.has_rows(), wire.rows()),
                         .init = {static_cast<api::Initializer::Kind>(init.kind()), init.low(),
                                  init.high(), init.stddev(), init.seed()},
                         .max_rows = If(wire.has_max_rows(), wire.max_rows()),
                         .ttl = If(wire.has_ttl(), wire.ttl()),
                         .defaults = ReadDefaults(wire.defaults())};
  if (!wire.dtype().empty()) spec.dtype = wire.dtype();
  if (wire.has_admit_after()) spec.admit_after = wire.admit_after();
  if (wire.has_optimizer()) {
    ASSIGN_OR_RETURN(Attributes settings, FromWire(wire.optimizer().settings()));
    spec.optimizer = {wire.optimizer().name(), std::move(settings)};
  }
  return spec;
}

void ToWire(const api::TableInfo& info, v1::TableInfo& wire) {
  wire.set_name(info.name);
  ToWire(info.spec, *wire.mutable_spec());
  wire.set_device(info.device);
  wire.set_size(info.size);
  wire.set_bytes(info.bytes);
  wire.set_step(info.step);
  wire.set_read_only(info.read_only);
  wire.set_version(info.version);
  wire.set_lookups(info.lookups);
  wire.set_misses(info.misses);
  wire.set_evictions(info.evictions);
  wire.set_origin(info.share.origin);
  wire.set_tag(info.share.tag);
  wire.set_changes(info.share.changes);
  wire.set_confirmed(info.share.confirmed);
  wire.set_unaltered(info.share.unaltered);
}

absl::StatusOr<api::TableInfo> FromWire(const v1::TableInfo& wire) {
  ASSIGN_OR_RETURN(api::TableSpec spec, FromWire(wire.spec()));
  return api::TableInfo{
      .name = wire.name(),
      .spec = std::move(spec),
      .device = wire.device(),
      .size = wire.size(),
      .bytes = wire.bytes(),
      .step = wire.step(),
      .read_only = wire.read_only(),
      .version = wire.version(),
      .lookups = wire.lookups(),
      .misses = wire.misses(),
      .evictions = wire.evictions(),
      .share = {wire.origin(), wire.tag(), wire.changes(), wire.confirmed(), wire.unaltered()}};
}

void ToWire(const api::Column& column, v1::TableHeader::Column& wire) {
  wire.set_name(column.name);
  wire.set_dtype(static_cast<v1::DataType>(column.dtype));
  Append(column.shape, wire.mutable_shape());
}

absl::StatusOr<api::Column> FromWire(const v1::TableHeader::Column& wire) {
  ASSIGN_OR_RETURN(const DType dtype, ReadDType(wire.dtype()));
  Shape shape(wire.shape().begin(), wire.shape().end());
  RETURN_IF_ERROR(ByteSize(dtype, shape).status());
  return api::Column{wire.name(), dtype, std::move(shape)};
}

void ToWire(const api::TableHeader& header, v1::TableHeader& wire) {
  wire.set_name(header.name);
  ToWire(Unparse(header.spec), *wire.mutable_spec());
  for (const api::Column& column : header.columns) ToWire(column, *wire.add_columns());
  if (header.quantized_as) wire.set_quantized_as(ToString(*header.quantized_as));
  wire.set_step(header.step);
  wire.set_clock(header.clock);
}

absl::StatusOr<api::TableHeader> FromWire(const v1::TableHeader& wire) {
  api::TableHeader header = {.name = wire.name(), .step = wire.step(), .clock = wire.clock()};
  ASSIGN_OR_RETURN(const api::TableSpec spec, FromWire(wire.spec()));
  ASSIGN_OR_RETURN(header.spec, ParseSpec(spec));
  if (!wire.quantized_as().empty()) {
    ASSIGN_OR_RETURN(header.quantized_as, ParseRowFormat(wire.quantized_as()));
  }
  for (const v1::TableHeader::Column& column : wire.columns()) {
    ASSIGN_OR_RETURN(header.columns.emplace_back(), FromWire(column));
  }
  return header;
}

void ToWire(const api::ImportCommit& commit, v1::ImportRequest& wire) {
  wire.set_commit(true);
  wire.set_role(static_cast<v1::ImportRequest::Role>(commit.role));
  for (const auto& [origin, version, changes] : commit.tables) {
    v1::ImportRequest::Identity& identity = *wire.add_identities();
    identity.set_origin(origin);
    identity.set_version(version);
    identity.set_changes(changes);
  }
}

absl::StatusOr<api::ImportCommit> CommitFromWire(const v1::ImportRequest& wire) {
  if (!v1::ImportRequest::Role_IsValid(wire.role())) return Invalid("unknown role ", +wire.role());
  api::ImportCommit commit = {static_cast<api::ImportCommit::Role>(wire.role())};
  for (const v1::ImportRequest::Identity& identity : wire.identities()) {
    commit.tables.push_back({identity.origin(), identity.version(), identity.changes()});
  }
  return commit;
}

void ToWire(const api::ImportReply& reply, v1::ImportReply& wire) {
  for (const auto& [info, max_error, rms_error] : reply.tables) {
    v1::ImportReply::Table& table = *wire.add_tables();
    ToWire(info, *table.mutable_info());
    table.set_max_error(max_error);
    table.set_rms_error(rms_error);
  }
  wire.set_repeated(reply.repeated);
}

absl::StatusOr<api::ImportReply> FromWire(const v1::ImportReply& wire) {
  api::ImportReply reply = {.repeated = wire.repeated()};
  for (const v1::ImportReply::Table& table : wire.tables()) {
    ASSIGN_OR_RETURN(api::TableInfo info, FromWire(table.info()));
    reply.tables.push_back({std::move(info), table.max_error(), table.rms_error()});
  }
  return reply;
}

api::OpInfo FromWire(const v1::OpInfo& wire) {
  api::OpInfo op = {.name = wire.name(),
                    .summary = wire.summary(),
                    .outputs = ToVector(wire.outputs()),
                    .notes = wire.notes(),
                    .host_only = wire.host_only()};
  for (const v1::OpInfo::Input& input : wire.inputs()) {
    op.inputs.push_back({.name = input.name(), .optional = input.optional()});
    // A newer server may list dtypes that this client cannot send, and those are left out.
    for (const DType dtype : kDTypes) {
      if (std::ranges::count(input.dtypes(), static_cast<int>(dtype)) > 0) {
        op.inputs.back().dtypes.push_back(dtype);
      }
    }
  }
  for (const v1::OpInfo::Setting& setting : wire.attributes()) {
    op.attributes.push_back({setting.name(), setting.type(), FromWire(setting.default_value()),
                             ToVector(setting.choices()), setting.optional()});
  }
  return op;
}

void ToWire(const api::CreateTableRequest& request, v1::CreateTableRequest& wire) {
  wire.set_name(request.name);
  ToWire(request.spec, *wire.mutable_spec());
  wire.set_device(request.device);
  wire.set_exist_ok(request.exist_ok);
  wire.set_request_id(request.request_id);
  if (request.origin) wire.set_origin(*request.origin);
}

absl::StatusOr<api::CreateTableRequest> FromWire(const v1::CreateTableRequest& wire) {
  ASSIGN_OR_RETURN(api::TableSpec spec, Within("create_table", FromWire(wire.spec())));
  return api::CreateTableRequest{wire.name(),       std::move(spec),
                                 wire.device(),     wire.exist_ok(),
                                 wire.request_id(), If(wire.has_origin(), wire.origin())};
}

void ToWire(const api::AlterTableRequest& request, v1::AlterTableRequest& wire) {
  wire.set_name(request.name);
  Append(request.fields, wire.mutable_fields());
  ToWire(request.spec, *wire.mutable_spec());
  wire.set_request_id(request.request_id);
  WriteExpectation(request.expected, wire);
}

absl::StatusOr<api::AlterTableRequest> FromWire(const v1::AlterTableRequest& wire) {
  ASSIGN_OR_RETURN(api::TableSpec spec, Within("alter_table", FromWire(wire.spec())));
  return api::AlterTableRequest{wire.name(), ToVector(wire.fields()), std::move(spec),
                                wire.request_id(), ReadExpectation(wire)};
}

void ToWire(const api::RenameTableRequest& request, v1::RenameTableRequest& wire) {
  wire.set_name(request.name);
  wire.set_new_name(request.new_name);
  wire.set_replace(request.replace);
  Append(request.tags, wire.mutable_tags());
  wire.set_request_id(request.request_id);
}

absl::StatusOr<api::RenameTableRequest> FromWire(const v1::RenameTableRequest& wire) {
  return api::RenameTableRequest{wire.name(), wire.new_name(), wire.replace(),
                                 ToVector(wire.tags()), wire.request_id()};
}

void ToWire(const api::DropTableRequest& request, v1::DropTableRequest& wire) {
  wire.set_name(request.name);
  wire.set_request_id(request.request_id);
}

absl::StatusOr<api::DropTableRequest> FromWire(const v1::DropTableRequest& wire) {
  return api::DropTableRequest{wire.name(), wire.request_id()};
}

void ToWire(const api::ListTablesRequest& request, v1::ListTablesRequest& wire) {
  Append(request.names, wire.mutable_names());
  wire.set_missing_ok(request.missing_ok);
}

absl::StatusOr<api::ListTablesRequest> FromWire(const v1::ListTablesRequest& wire) {
  return api::ListTablesRequest{ToVector(wire.names()), wire.missing_ok()};
}

void ToWire(const api::ListTablesReply& reply, v1::ListTablesReply& wire) {
  for (const api::TableInfo& table : reply.tables) ToWire(table, *wire.add_tables());
  wire.set_importing(reply.importing);
}

absl::StatusOr<api::ListTablesReply> FromWire(const v1::ListTablesReply& wire) {
  api::ListTablesReply reply = {.importing = wire.importing()};
  for (const v1::TableInfo& table : wire.tables()) {
    ASSIGN_OR_RETURN(reply.tables.emplace_back(), FromWire(table));
  }
  return reply;
}

void ToWire(const api::LookupRequest& request, v1::LookupRequest& wire) {
  WriteFeatures(request.batch.features, *wire.mutable_features());
  if (request.missing) wire.set_missing(static_cast<v1::Missing>(*request.missing));
  wire.set_dtype(static_cast<v1::DataType>(request.dtype));
}

absl::StatusOr<api::LookupRequest> FromWire(v1::LookupRequest& wire, FeatureStorage& features) {
  const bool has_dtype = wire.dtype() != v1::DATA_TYPE_UNSPECIFIED;
  ASSIGN_OR_RETURN(const DType dtype, has_dtype ? ReadDType(wire.dtype()) : DType::kFloat32);
  ASSIGN_OR_RETURN(const auto own_features, ReadFeatures(*wire.mutable_features(), features));
  ASSIGN_OR_RETURN(const api::Missing missing, ReadMissing(wire.missing()));
  return api::LookupRequest{{own_features}, If(wire.has_missing(), missing), dtype};
}

void ToWire(const api::UpdateRequest& request, v1::UpdateRequest& wire) {
  WriteFeatures(request.batch.features, *wire.mutable_features());
  if (request.lr) wire.set_lr(*request.lr);
  wire.set_in_order(request.in_order);
  wire.set_request_id(request.request_id);
}

absl::StatusOr<api::UpdateRequest> FromWire(v1::UpdateRequest& wire, FeatureStorage& features) {
  api::UpdateRequest request = {.lr = If(wire.has_lr(), wire.lr()),
                                .in_order = wire.in_order(),
                                .request_id = std::move(*wire.mutable_request_id())};
  ASSIGN_OR_RETURN(request.batch.features, ReadFeatures(*wire.mutable_features(), features));
  return request;
}

void ToWire(const api::RowsRequest& request, v1::ReadRequest& wire) {
  wire.set_table(request.table);
  wire.set_slot(request.slot);
  wire.set_missing(static_cast<v1::Missing>(request.missing));
  WriteExpectation(request.expected, wire);
}

absl::StatusOr<api::RowsRequest> FromWire(v1::ReadRequest& wire) {
  ASSIGN_OR_RETURN(const api::Missing missing, ReadMissing(wire.missing()));
  return api::RowsRequest{.table = std::move(*wire.mutable_table()),
                          .slot = wire.slot(),
                          .missing = missing,
                          .expected = ReadExpectation(wire)};
}

void ToWire(const api::RowsRequest& request, v1::WriteRequest& wire) {
  wire.set_table(request.table);
  wire.set_slot(request.slot);
  wire.set_request_id(request.request_id);
  WriteExpectation(request.expected, wire);
}

absl::StatusOr<api::RowsRequest> FromWire(v1::WriteRequest& wire) {
  return api::RowsRequest{.table = std::move(*wire.mutable_table()),
                          .slot = wire.slot(),
                          .request_id = std::move(*wire.mutable_request_id()),
                          .expected = ReadExpectation(wire)};
}

void ToWire(const api::RowsRequest& request, v1::DeleteRequest& wire) {
  wire.set_table(request.table);
  wire.set_request_id(request.request_id);
  WriteExpectation(request.expected, wire);
}

absl::StatusOr<api::RowsRequest> FromWire(v1::DeleteRequest& wire) {
  return api::RowsRequest{.table = std::move(*wire.mutable_table()),
                          .request_id = std::move(*wire.mutable_request_id()),
                          .expected = ReadExpectation(wire)};
}

void ToWire(const api::OpRequest& request, v1::CallOpRequest& wire) {
  wire.set_op(request.op);
  ToWire(request.attributes, *wire.mutable_attributes());
  wire.set_device(request.device);
}

absl::StatusOr<api::OpRequest> FromWire(v1::CallOpRequest& wire) {
  ASSIGN_OR_RETURN(Attributes attributes, FromWire(wire.attributes()));
  return api::OpRequest{.op = std::move(*wire.mutable_op()),
                        .attributes = std::move(attributes),
                        .device = ReadDevice(wire.device())};
}

void ToWire(const api::ProgramRequest& request, v1::RunProgramRequest& wire) {
  for (const api::ProgramStep& step : request.steps) WriteStep(step, *wire.add_steps());
  Append(request.outputs, wire.mutable_outputs());
  wire.set_device(request.device);
  wire.set_request_id(request.request_id);
}

absl::StatusOr<api::ProgramRequest> FromWire(v1::RunProgramRequest& wire,
                                             FeatureStorage& features) {
  RETURN_IF_ERROR(Within("program", api::CheckStepCount(wire.steps_size())));
  // The earlier steps' features must not move when those of a later step are added.
  size_t feature_count = 0;
  for (const v1::Step& step : wire.steps()) {
    feature_count += step.lookup().features_size() + step.update().features_size();
  }
  features.reserve(feature_count);

  api::ProgramRequest request = {.outputs = ToVector(wire.outputs()),
                                 .device = ReadDevice(wire.device()),
                                 .request_id = std::move(*wire.mutable_request_id())};
  request.steps.resize(wire.steps_size());
  for (int i = 0; i < wire.steps_size(); ++i) {
    const absl::Status status = ReadStep(*wire.mutable_steps(i), features, request.steps[i]);
    if (!status.ok()) return Within(Cat("program: step ", i), status);
  }
  return request;
}

void ToWire(const api::Reply& reply, v1::TensorsReply& wire) {
  wire.set_device(reply.device);
  wire.set_repeated(reply.repeated);
  Append(reply.versions, wire.mutable_versions());
  wire.set_read_only(reply.read_only);
  Append(reply.origins, wire.mutable_origins());
  for (const api::LookupDefaults& own : reply.defaults) WriteDefaults(own, *wire.add_defaults());
  Append(reply.changes, wire.mutable_changes());
}

absl::StatusOr<api::Reply> FromWire(const v1::TensorsReply& wire) {
  api::Reply reply = {.device = wire.device(),
                      .repeated = wire.repeated(),
                      .versions = ToVector(wire.versions()),
                      .read_only = wire.read_only(),
                      .origins = ToVector(wire.origins()),
                      .changes = ToVector(wire.changes())};
  for (const v1::LookupDefaults& own : wire.defaults()) reply.defaults.push_back(ReadDefaults(own));
  return reply;
}

}  // namespace sparseops
