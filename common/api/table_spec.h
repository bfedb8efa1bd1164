// A table's settings in the form that code can act on, and the layout of its records that follows
// from them. These are plain values.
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
inline constexpr size_t kMaxTables = 1 << 16;  // on one server

absl::Status CheckTableName(std::string_view name);

// The settings that decide which keys of a keyed table get a row, and how long they keep it.
struct Retention {
  std::optional<int64_t> max_rows;
  std::optional<double> ttl;  // seconds
  int64_t admit_after = 1;

  bool evicts() const { return max_rows || ttl; }
  bool operator==(const Retention&) const = default;
};

// An api::TableSpec whose names have been resolved, and whose optimizer has all its settings.
struct ParsedSpec {
  int64_t dim = 0;
  std::optional<int64_t> rows;  // without it, the table takes any key
  RowFormat format = RowFormat::kFloat32;
  std::optional<Optimizer> optimizer;
  api::Initializer init;
  Retention retention;
  ParsedDefaults defaults;

  // Refuses values that are out of range, and settings that do not go together.
  absl::Status Check() const;

  // Describes the first setting in which `wanted` differs, if there is one. Lookup defaults that
  // `wanted` leaves out do not count.
  std::optional<std::string> Mismatch(const ParsedSpec& wanted) const;

  bool operator==(const ParsedSpec&) const = default;
};

// Refuses an unknown name and bad optimizer settings. ParsedSpec::Check does the rest.
absl::StatusOr<ParsedSpec> ParseSpec(const api::TableSpec& spec);
api::TableSpec Unparse(const ParsedSpec& parsed);

// A record is a row followed by its float32 optimizer slots, so that a step touches only one
// stretch of memory. Offsets are in bytes from the record's start.
struct RecordLayout {
  explicit RecordLayout(const ParsedSpec& spec);

  int64_t SlotOffset(size_t slot) const {
    return slots_offset + slot_bytes() * static_cast<int64_t>(slot);
  }
  int64_t slot_bytes() const { return slot_width * static_cast<int64_t>(sizeof(float)); }
  // Returns the slot's position in `slots`.
  absl::StatusOr<size_t> FindSlot(std::string_view name) const;

  int64_t dim;
  RowFormat format;
  int64_t row_bytes;
  std::span<const std::string_view> slots;
  int64_t slot_width = 0;
  int64_t slots_offset;
  int64_t record_bytes;
};

// Gives a record the slots of a row that has had no update, and whose weights are `row`.
void StartSlots(const ParsedSpec& spec, const RecordLayout& layout, std::span<const float> row,
                std::byte* record);

}  // namespace sparseops
