#include "kernels/core/offsets.h"

#include <algorithm>
#include <numeric>

namespace sparseops {
namespace {

// Copies the entries as int64, and reserves capacity for one more.
absl::StatusOr<Buffer<int64_t>> ReadEntries(std::string_view name, const Tensor& tensor) {
  RETURN_IF_ERROR(CheckRank(name, tensor, 1));
  RETURN_IF_ERROR(CheckDType(name, tensor, kIndexTypes));
  Buffer<int64_t> entries;
  entries.reserve(tensor.size() + 1);
  entries.resize(tensor.size());
  if (tensor.dtype() == DType::kInt32) {
    std::ranges::copy(tensor.span<const int32_t>(), entries.begin());
  } else {
    std::ranges::copy(tensor.span<const int64_t>(), entries.begin());
  }
  return entries;
}

// Checks that the entries are not negative, never decrease, and stay within the list when
// multiplied by `scale`.
absl::Status CheckOrder(std::string_view name, std::span<const int64_t> entries, int64_t scale,
                        ListSize list) {
  const int64_t limit = scale == 0 ? INT64_MAX : list.size / scale;
  // A negative entry or difference sets the sign bit. This loop has no branch, so it vectorises,
  // and the slow loop below runs only to describe an error.
  uint64_t signs = 0;
  for (size_t i = 1; i < entries.size(); ++i) {
    signs |= entries[i] | (static_cast<uint64_t>(entries[i]) - entries[i - 1]);
  }
  if (entries.empty() || (signs >> 63 == 0 && entries[0] >= 0 && entries.back() <= limit)) {
    return absl::OkStatus();
  }

  int64_t previous = 0;
  for (size_t i = 0; i < entries.size(); previous = entries[i++]) {
    if (entries[i] >= previous && entries[i] <= limit) continue;
    const std::string entry = Cat(name, "[", i, "] = ", entries[i]);
    if (entries[i] < 0) return Invalid(entry, " is negative");
    if (entries[i] < previous) return Invalid(entry, " is less than the ", previous, " before it");
    return Invalid(entry, scale == 1 ? "" : Cat(" times ", scale), " is past the end of the ",
                   list.size, " ", list.name);
  }
  return absl::OkStatus();
}

absl::Status CheckStartsAtZero(std::string_view name, std::span<const int64_t> entries) {
  if (entries.empty() || entries[0] == 0) return absl::OkStatus();
  return Invalid(name, "[0] = ", entries[0], ", but must be 0");
}

}  // namespace

int64_t Bags::Longest() const {
  int64_t longest = 0;
  for (int64_t bag = 0; bag < size(); ++bag) longest = std::max(longest, length(bag));
  return longest;
}

absl::StatusOr<Offsets> Offsets::FromLengths(std::string_view name, const Tensor& lengths,
                                             ListSize list) {
  ASSIGN_OR_RETURN(Buffer<int64_t> values, ReadEntries(name, lengths));
  int64_t total = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const int64_t length = std::exchange(values[i], total);
    if (length < 0) return Invalid(name, "[", i, "] = ", length, " is negative");
    if (length > list.size - total) {
      return Invalid(name, "[", i, "] = ", length, " runs past the end of the ", list.size, " ",
                     list.name);
    }
    total += length;
  }
  if (total != list.size) {
    return Invalid(name, " sums to ", total, ", but there are ", list.size, " ", list.name);
  }
  values.push_back(total);
  return Offsets(std::move(values));
}

absl::StatusOr<Offsets> Offsets::FromBoundaries(std::string_view name, const Tensor& boundaries,
                                                ListSize list) {
  ASSIGN_OR_RETURN(Offsets offsets, FromScaledBoundaries(name, boundaries, 1, list));
  const Buffer<int64_t>& values = offsets.values_;
  RETURN_IF_ERROR(CheckStartsAtZero(name, values));
  if (values.back() != list.size) {
    return Invalid(name, "[", values.size() - 1, "] = ", values.back(),
                   " is the last entry, but there are ", list.size, " ", list.name);
  }
  return offsets;
}

absl::StatusOr<Offsets> Offsets::FromStarts(std::string_view name, const Tensor& starts,
                                            ListSize list) {
  ASSIGN_OR_RETURN(Buffer<int64_t> values, ReadEntries(name, starts));
  RETURN_IF_ERROR(CheckStartsAtZero(name, values));
  RETURN_IF_ERROR(CheckOrder(name, values, 1, list));
  if (values.empty() && list.size > 0) {
    return Invalid(name, " is empty, but there are ", list.size, " ", list.name);
  }
  values.push_back(list.size);
  return Offsets(std::move(values));
}

absl::StatusOr<Offsets> Offsets::FromScaledBoundaries(std::string_view name,
                                                      const Tensor& boundaries, int64_t scale,
                                                      ListSize list) {
  ASSIGN_OR_RETURN(Buffer<int64_t> values, ReadEntries(name, boundaries));
  if (values.empty()) return Invalid(name, " is empty, but needs at least one entry");
  RETURN_IF_ERROR(CheckOrder(name, values, scale, list));
  if (scale != 1) {
    for (int64_t& value : values) value *= scale;
  }
  return Offsets(std::move(values));
}

Offsets Offsets::Uniform(int64_t bags, int64_t length) {
  Buffer<int64_t> values(bags + 1);
  for (int64_t bag = 0; bag <= bags; ++bag) values[bag] = bag * length;
  return Offsets(std::move(values));
}

Offsets Offsets::FromCounts(std::span<const int64_t> counts) {
  Buffer<int64_t> values(counts.size() + 1);
  values[0] = 0;
  std::partial_sum(counts.begin(), counts.end(), values.begin() + 1);
  return Offsets(std::move(values));
}

}  // namespace sparseops
