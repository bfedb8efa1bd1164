#include "server/tables/spec.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "kernels/core/tensor.h"

namespace sparseops {
namespace {

constexpr double kLongestTtl = 1e9;  // 31 years, which fits the clock's nanoseconds

absl::Status CheckRetention(const Retention& retention) {
  if (retention.max_rows && *retention.max_rows < 1) {
    return Invalid("max_rows = ", *retention.max_rows, ", but must be 1 or more");
  }
  if (retention.ttl && !(*retention.ttl > 0 && *retention.ttl <= kLongestTtl)) {
    return Invalid("ttl = ", *retention.ttl, " is not in (0, ", kLongestTtl, "] seconds");
  }
  if (retention.admit_after < 1 || retention.admit_after > INT32_MAX) {
    return Invalid("admit_after = ", retention.admit_after, " is not in [1, ", INT32_MAX, "]");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckTableName(std::string_view name) {
  if (name.empty() || name.size() > kMaxNameBytes ||
      std::ranges::any_of(name, absl::ascii_iscntrl)) {
    return Invalid("the table name ", Quoted(name), " must have 1 to ", kMaxNameBytes,
                   " bytes and no control characters");
  }
  return absl::OkStatus();
}

absl::Status TableSpec::Check() const {
  if (dim < 1 || dim > kMaxDim) return Invalid("dim = ", dim, " is not in [1, ", kMaxDim, "]");
  if (rows && *rows < 0) return Invalid("rows = ", *rows, " is negative");
  if (rows && !ByteSize(DType::kUInt8, {*rows, RecordLayout(*this).record_bytes}).ok()) {
    return Invalid("rows = ", *rows, " is more than any memory holds");
  }
  if (optimizer && (format == RowFormat::kInt8 || format == RowFormat::kInt4)) {
    return Invalid(format, " rows cannot be trained, so they take no optimizer");
  }
  if (rows && retention != Retention{}) {
    return Invalid("max_rows, ttl and admit_after are for tables without rows=");
  }
  RETURN_IF_ERROR(CheckRetention(retention));
  RETURN_IF_ERROR(init.Check());
  std::array<std::byte, 16> extremes;
  return Within("init", EncodeRow(format, init.Bounds(), extremes.data()));
}

RecordLayout::RecordLayout(const TableSpec& spec)
    : dim(spec.dim), format(spec.format), row_bytes(RowBytes(format, dim)) {
  if (spec.optimizer) {
    slots = spec.optimizer->def().slots;
    slot_width = spec.optimizer->SlotWidth(dim);
  }
  slots_offset = slots.empty() ? row_bytes : (row_bytes + 3) / 4 * 4;
  record_bytes = SlotOffset(slots.size());
}

absl::StatusOr<size_t> RecordLayout::FindSlot(std::string_view name) const {
  std::string known;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (slots[i] == name) return i;
    known += Cat(i == 0 ? "" : ", ", slots[i]);
  }
  return Invalid("there is no slot ", Quoted(name),
                 "; the table has: ", known.empty() ? "none" : known);
}

void StartSlots(const TableSpec& spec, const RecordLayout& layout, std::span<const float> row,
                std::byte* record) {
  if (layout.slots.empty()) return;
  std::fill(record + layout.row_bytes, record + layout.slots_offset, std::byte{0});
  spec.optimizer->StartSlots(row, reinterpret_cast<float*>(record + layout.slots_offset));
}

}  // namespace sparseops
