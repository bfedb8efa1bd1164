// A table's settings, and the layout of its records that follows from them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "kernels/ops/optimizer.h"
#include "server/tables/initializer.h"

namespace sparseops {

inline constexpr int64_t kMaxDim = 1 << 16;
inline constexpr size_t kMaxNameBytes = 256;

absl::Status CheckTableName(std::string_view name);

// A part of a record: the row itself or one of its slots.
struct Field {
  int64_t offset;  // in bytes
  int64_t width;   // in numbers
};

// A record is a row followed by its optimizer slots, so a step touches one stretch of memory.
struct TableSpec {
  int64_t dim = 0;
  std::optional<int64_t> rows;  // without it, the table takes any key
  std::optional<Optimizer> optimizer;
  Initializer init;

  absl::Status Check() const;

  int64_t row_bytes() const { return dim * static_cast<int64_t>(sizeof(float)); }
  int64_t record_bytes() const { return Slot(num_slots()).offset; }
  int num_slots() const { return optimizer ? static_cast<int>(optimizer->def().slots.size()) : 0; }
  Field Slot(int index) const;
  // The row itself for an empty name.
  absl::StatusOr<Field> FindField(std::string_view slot) const;

  // Writes the record of a row that starts afresh from `row`.
  void MakeRecord(std::span<const float> row, std::byte* record) const;

  bool operator==(const TableSpec&) const = default;
};

}  // namespace sparseops
