#include "server/tables/spec.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "kernels/core/tensor.h"

namespace sparseops {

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
  if (rows && !ByteSize(DType::kUInt8, {*rows, record_bytes()}).ok()) {
    return Invalid("rows = ", *rows, " is more than any memory holds");
  }
  return init.Check();
}

Field TableSpec::Slot(int index) const {
  const int64_t width = optimizer ? optimizer->SlotWidth(dim) : 0;
  return {row_bytes() + index * width * static_cast<int64_t>(sizeof(float)), width};
}

absl::StatusOr<Field> TableSpec::FindField(std::string_view slot) const {
  if (slot.empty()) return Field{0, dim};
  std::string known;
  for (int i = 0; i < num_slots(); ++i) {
    if (optimizer->def().slots[i] == slot) return Slot(i);
    known += Cat(i == 0 ? "" : ", ", optimizer->def().slots[i]);
  }
  return Invalid("there is no slot ", Quoted(slot),
                 "; the table has: ", known.empty() ? "none" : known);
}

void TableSpec::MakeRecord(std::span<const float> row, std::byte* record) const {
  std::memcpy(record, row.data(), row.size_bytes());
  if (optimizer) optimizer->StartSlots(row, reinterpret_cast<float*>(record + row_bytes()));
}

}  // namespace sparseops
