#include "common/api/checks.h"

#include <array>

namespace sparseops::api {
namespace {

// Refuses the first row that `format` cannot hold. No value's magnitude is above `bound`.
absl::Status CheckEncodable(RowFormat format, const Tensor& rows, float bound) {
  // If a row of the two extremes fits, every row does.
  std::array<std::byte, 16> extremes;
  if (EncodeRow(format, std::array{-bound, bound}, extremes.data()).ok()) return absl::OkStatus();

  const int64_t dim = rows.dim(1);
  Buffer<std::byte> encoded(RowBytes(format, dim));
  for (int64_t i = 0; i < rows.dim(0); ++i) {
    const absl::Status status =
        EncodeRow(format, rows.span<const float>().subspan(i * dim, dim), encoded.data());
    if (!status.ok()) return Within(Cat("rows[", i, "]"), status);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status InTable(std::string_view name, const absl::Status& status) {
  return status.ok() ? status : Within(Cat("table ", Quoted(name)), status);
}

absl::Status CheckKeys(const TableTraits& table, IndexName name, std::span<const int64_t> keys,
                       std::optional<int64_t> except) {
  if (table.rows) RETURN_IF_ERROR(CheckIndices(name, keys, *table.rows, except));
  const Shard shard = table.shard;
  if (shard.whole()) return absl::OkStatus();
  for (size_t i = 0; i < keys.size(); ++i) {
    if (shard.Owns(keys[i]) || keys[i] == except) continue;
    return Invalid(name.input, "[", name.first_position + i, "] = ", keys[i], " belongs to shard ",
                   ShardOf(keys[i], shard.count), ", but this server is shard ", shard,
                   "; connect with the addresses of all shards");
  }
  return absl::OkStatus();
}

absl::Status CheckMaxRows(int64_t distinct_keys, int64_t max_rows) {
  if (distinct_keys <= max_rows) return absl::OkStatus();
  return Invalid("there are ", distinct_keys, " distinct keys, but max_rows is ", max_rows);
}

absl::Status CheckLookupDType(DType dtype) {
  if (Widen(dtype) == DType::kFloat32) return absl::OkStatus();
  return Invalid("dtype is ", dtype, ", but must be float32, float16 or bfloat16");
}

absl::Status CheckStepCount(size_t steps) {
  if (steps <= kMaxProgramSteps) return absl::OkStatus();
  return Invalid("there are ", steps, " steps; the limit is ", kMaxProgramSteps);
}

absl::StatusOr<Tensor> CheckRowKeys(const TableTraits& table, const RowsRequest& request,
                                    bool is_write) {
  if (request.rows.has_value() != is_write) {
    return Invalid(is_write ? "tensor rows is required" : "unknown tensor 'rows'");
  }
  RETURN_IF_ERROR(CheckRank("keys", request.keys, 1));
  ASSIGN_OR_RETURN(Tensor keys, AsInt64("keys", request.keys));
  RETURN_IF_ERROR(CheckKeys(table, {"keys"}, keys.span<int64_t>()));
  return keys;
}

absl::StatusOr<RecordField> FindField(const RecordLayout& layout, std::string_view slot) {
  if (slot.empty()) return RecordField{.width = layout.dim};
  ASSIGN_OR_RETURN(const size_t index, layout.FindSlot(slot));
  return RecordField{layout.slots[index], layout.SlotOffset(index), layout.slot_width};
}

absl::StatusOr<RecordField> CheckWriteShape(const RecordLayout& layout,
                                            const RowsRequest& request) {
  ASSIGN_OR_RETURN(const RecordField field, FindField(layout, request.slot));
  RETURN_IF_ERROR(CheckDType("rows", *request.rows, {DType::kFloat32}));
  RETURN_IF_ERROR(CheckShape("rows", *request.rows, {request.keys.size(), field.width}));
  return field;
}

absl::StatusOr<Bounds> CheckWriteValues(const ParsedSpec& spec, const RowsRequest& request) {
  const OptimizerDef* optimizer = spec.optimizer ? &spec.optimizer->def() : nullptr;
  ASSIGN_OR_RETURN(const Bounds bounds,
                   CheckWritten(*request.rows, spec.format, optimizer, request.slot));
  if (request.slot.empty()) {
    RETURN_IF_ERROR(CheckEncodable(spec.format, *request.rows, static_cast<float>(bounds.weight)));
  }
  return bounds;
}

}  // namespace sparseops::api
