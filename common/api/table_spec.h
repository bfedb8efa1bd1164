// A table's settings, and the layout of its records that follows from them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/api/initializer.h"
#include "common/api/parsed_defaults.h"
#include "kernels/ops/optimizer.h"
#include "kernels/ops/row_format.h"

namespace sparseops {

inline constexpr int64_t kMaxDim = 1 << 16;
inline constexpr size_t kMaxNameBytes = 256;

absl::Status CheckTableName(std::string_view name);

// Which keys of a keyed table get a row, and for how long.
struct Retention {
  std::optional<int64_t> max_rows;
  std::optional<double> ttl;  // seconds
  int64_t admit_after = 1;

  bool evicts() const { return max_rows || ttl; }
  bool operator==(const Retention&) const = default;
};

struct TableSpec {
  int64_t dim = 0;
  std::optional<int64_t> rows;  // without it, the table takes any key
  RowFormat format = RowFormat::kFloat32;
  std::optional<Optimizer> optimizer;
  Initializer init;
  Retention retention;
  LookupDefaults defaults;

  absl::Status Check() const;
  // The first setting that `wanted` has otherwise, with both values. Nothing if there is none,
  // apart from defaults that `wanted` leaves out.
  std::optional<std::string> Mismatch(const TableSpec& wanted) const;

  bool operator==(const TableSpec&) const = default;
};

// A record is a row followed by its float32 slots, so a step touches one stretch of memory.
struct RecordLayout {
  explicit RecordLayout(const TableSpec& spec);

  int64_t SlotOffset(size_t slot) const {
    return slots_offset + slot_bytes() * static_cast<int64_t>(slot);
  }
  int64_t slot_bytes() const { return slot_width * static_cast<int64_t>(sizeof(float)); }
  absl::StatusOr<size_t> FindSlot(std::string_view name) const;

  int64_t dim;
  RowFormat format;
  int64_t row_bytes;
  std::span<const std::string_view> slots;
  int64_t slot_width = 0;
  int64_t slots_offset;
  int64_t record_bytes;
};

// Sets the slots of a record to those of a row that starts afresh from `row`.
void StartSlots(const TableSpec& spec, const RecordLayout& layout, std::span<const float> row,
                std::byte* record);

}  // namespace sparseops
