// The types that exports and imports share. table.proto describes the columns.
#pragma once

#include <string>
#include <vector>

#include "common/api/table_spec.h"
#include "kernels/core/tensor.h"

namespace sparseops {

inline constexpr std::string_view kKeysColumn = "keys";
inline constexpr std::string_view kRowsColumn = "rows";
inline constexpr std::string_view kChangedColumn = "changed";
inline constexpr std::string_view kCandidatesColumn = "candidates";

struct Column {
  std::string name;
  DType dtype;
  Shape shape;  // ByteSize has accepted it, so its size does not overflow.

  bool operator==(const Column&) const = default;
};

struct TableHeader {
  std::string name;
  TableSpec spec;
  std::vector<Column> columns;
  std::optional<RowFormat> quantized_as;
  int64_t step = 0;
  int64_t clock = 0;
};

// The next part of some of a table's columns. `table` is a position among the headers.
struct TableBlock {
  size_t table;
  std::vector<NamedTensor> columns;
};

// Returns the columns that hold `count` records: the rows, and then each slot.
inline std::vector<Column> RecordColumns(const RecordLayout& layout, int64_t count) {
  const DType dtype = layout.format == RowFormat::kFloat32    ? DType::kFloat32
                      : layout.format == RowFormat::kFloat16  ? DType::kFloat16
                      : layout.format == RowFormat::kBFloat16 ? DType::kBFloat16
                                                              : DType::kUInt8;
  std::vector<Column> columns = {
      {std::string(kRowsColumn), dtype, {count, layout.row_bytes / SizeOf(dtype)}}};
  for (const std::string_view slot : layout.slots) {
    columns.push_back({std::string(slot), DType::kFloat32, {count, layout.slot_width}});
  }
  return columns;
}

}  // namespace sparseops
