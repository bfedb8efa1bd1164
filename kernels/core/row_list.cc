#include "kernels/core/row_list.h"

namespace sparseops {

absl::Status CheckIndices(IndexName name, std::span<const int64_t> indices, int64_t bound,
                          std::optional<int64_t> except) {
  // An index is out of range if it, or its distance from the last row, has the sign bit set. This
  // loop has no branch, so it vectorises.
  const auto last = static_cast<uint64_t>(bound - 1);
  uint64_t signs = 0;
  for (uint64_t index : indices) signs |= index | (last - index);
  if (signs >> 63 == 0) return absl::OkStatus();

  for (size_t i = 0; i < indices.size(); ++i) {
    if ((indices[i] < 0 || indices[i] >= bound) && indices[i] != except) {
      return Invalid(name.input, "[", name.first_position + i, "] = ", indices[i],
                     " is not in [0, ", bound, ")");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<RowList> RowList::Indexed(Strided layout, int64_t num_rows, IndexName name,
                                         std::span<const int64_t> indices) {
  RETURN_IF_ERROR(CheckIndices(name, indices, num_rows));
  return RowList(layout, indices.data(), std::ssize(indices));
}

}  // namespace sparseops
