#include "server/rows/record_check.h"

namespace sparseops {

absl::StatusOr<Bounds> CheckRecords(const ParsedSpec& spec, const Tensor& records,
                                    absl::FunctionRef<std::string(int64_t)> name_of) {
  const RecordLayout layout(spec);
  const Strided rows = RowsOf(records);
  Buffer<float> decoded(layout.dim);
  Bounds all;
  const auto check = [&](int64_t i) -> absl::Status {
    std::span<const float> row = decoded;
    if (layout.format == RowFormat::kFloat32) {
      row = {rows.Row<float>(i), decoded.size()};
    } else {
      DecodeRow(layout.format, rows.Row<std::byte>(i), decoded);
    }
    ASSIGN_OR_RETURN(const Bounds of_row, CheckRow(row));
    all.Include(of_row);
    for (size_t slot = 0; slot < layout.slots.size(); ++slot) {
      const std::span values(rows.Shifted(layout.SlotOffset(slot)).Row<float>(i),
                             layout.slot_width);
      ASSIGN_OR_RETURN(const Bounds of_slot,
                       CheckSlot(spec.optimizer->def(), layout.slots[slot], values));
      all.Include(of_slot);
    }
    return absl::OkStatus();
  };
  for (int64_t i = 0; i < records.dim(0); ++i) {
    if (const absl::Status status = check(i); !status.ok()) return Within(name_of(i), status);
  }
  return all;
}

Bounds BoundRecords(const ParsedSpec& spec, const Tensor& records) {
  // Only optimizer steps use the bounds, so a table without an optimizer skips the pass.
  if (!spec.optimizer) return Bounds::Unknown();
  const auto unnamed = [](int64_t /*position*/) { return std::string(); };
  return CheckRecords(spec, records, unnamed).value_or(Bounds::Unknown());
}

}  // namespace sparseops
