#include "server/protocols/open_inference/table_model.h"

#include <algorithm>

#include "kernels/base/work_scope.h"

namespace sparseops::kserve {
namespace {

// Keys of shape [B, 0] cost their sender nothing however large B is, so B needs its own limit.
constexpr int64_t kMaxEmptyBags = 1 << 20;

// Converts an attribute, if it is given, to an enum whose values are in the order of its choices.
template <typename Enum>
std::optional<Enum> EnumAttribute(const BoundAttributes& attributes, std::string_view name) {
  if (!attributes.Has(name)) return std::nullopt;
  const auto& choices =
      std::ranges::find(TableSignature().attributes, name, &AttributeSpec::name)->choices;
  return static_cast<Enum>(std::ranges::find(choices, attributes.String(name)) - choices.begin());
}

// Turns keys of shape [B, L] into B bags of L keys each.
absl::Status FlattenBags(api::Batch& batch) {
  const Shape shape = batch.keys.shape();
  if (batch.lengths || batch.offsets) {
    return Invalid("keys has shape ", shape, ", but must be 1-D when lengths or offsets is given");
  }
  if (shape[1] == 0 && shape[0] > kMaxEmptyBags) {
    return Invalid("keys has shape ", shape, ", but may have at most ", kMaxEmptyBags,
                   " empty bags");
  }
  constexpr int64_t kWorkPerBag = 64;  // in bytes, as WorkScope counts it
  RETURN_IF_ERROR(WorkScope::Check(shape[0] * kWorkPerBag));
  if (batch.weights) {
    RETURN_IF_ERROR(CheckShape("weights", *batch.weights, shape));
    batch.weights = batch.weights->Reshaped({batch.keys.size()});
  }
  batch.keys = batch.keys.Reshaped({batch.keys.size()});
  ASSIGN_OR_RETURN(batch.lengths, Tensor::Allocate(DType::kInt64, {shape[0]}));
  std::ranges::fill(batch.lengths->span<int64_t>(), shape[1]);
  return absl::OkStatus();
}

}  // namespace

const OpDef& TableSignature() {
  const auto choice = [](std::string_view name, std::vector<std::string_view> choices) {
    return AttributeSpec{name,        AttributeType::kString, std::nullopt,
                         Range::kAny, std::move(choices),     /*optional=*/true};
  };
  static const auto* const signature = new OpDef{
      .inputs = {{"keys", kIndexTypes},
                 {.name = "lengths", .dtypes = kIndexTypes, .optional = true},
                 {.name = "weights", .dtypes = {DType::kFloat32}, .optional = true}},
      .attributes = {choice("pooling", {"sum", "mean", "sqrtn", "max", "none"}),  // as in Pooling
                     choice("missing", {"initial", "zeros", "error"}),            // as in Missing
                     {"dtype",
                      AttributeType::kString,
                      std::string("float32"),
                      Range::kAny,
                      {"float32", "float16", "bfloat16"}},
                     {.name = "padding_key", .type = AttributeType::kInt, .optional = true},
                     {"no_padding", AttributeType::kBool, false}},
      .outputs = {"output"}};
  return *signature;
}

absl::StatusOr<api::Reply> RunTable(const api::TableService& tables, std::string_view table,
                                    api::OpRequest call) {
  ASSIGN_OR_RETURN(const auto attributes,
                   BoundAttributes::Bind(TableSignature().attributes, std::move(call.attributes)));
  api::Feature feature = {.table = std::string(table),
                          .pooling = EnumAttribute<api::Pooling>(attributes, "pooling"),
                          .no_padding = attributes.Bool("no_padding")};
  if (attributes.Has("padding_key")) feature.padding_key = attributes.Int("padding_key");
  api::LookupRequest request = {.batch = {.features = {&feature, 1}},
                                .missing = EnumAttribute<api::Missing>(attributes, "missing"),
                                .dtype = ParseDType(attributes.String("dtype")).value_or(DType{})};
  RETURN_IF_ERROR(api::SetTensors(request, std::move(call.inputs)));
  const Shape keys = request.batch.keys.shape();
  if (keys.size() == 2) {
    RETURN_IF_ERROR(FlattenBags(request.batch));
  } else if (keys.size() != 1) {
    return Invalid("keys has shape ", keys, ", but must be [n] or [B, L]");
  }
  ASSIGN_OR_RETURN(api::Reply reply, tables.Lookup(request));
  if (keys.size() == 2 && feature.pooling == api::Pooling::kNone) {
    Tensor& rows = reply.tensors[0].tensor;
    const Shape shape = {keys[0], keys[1], rows.dim(1)};
    RETURN_IF_ERROR(ByteSize(rows.dtype(), shape).status());
    rows = rows.Reshaped(shape);
  }
  return reply;
}

}  // namespace sparseops::kserve
