// Lists of rows whose indices have been checked.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "kernels/base/status.h"
#include "kernels/core/strided.h"

namespace sparseops {

// Names some indices in errors such as "indices[2] = 7 is not in [0, 4)". `first_position` is the
// position of the first of them in the user's input.
struct IndexName {
  std::string_view input;
  int64_t first_position = 0;
};

// Checks that every index is in [0, bound), or equals `except`.
absl::Status CheckIndices(IndexName name, std::span<const int64_t> indices, int64_t bound,
                          std::optional<int64_t> except = std::nullopt);

// A list of rows that are known to exist. Kernels reach rows only through a RowList, so a bad index
// never gets to them.
//
// It is an immutable view. The rows are on a device and the ids are on the host, and both must
// outlive it.
class RowList {
 public:
  RowList() = default;

  // Lists the rows at a user's `indices`, after checking them against `num_rows`.
  static absl::StatusOr<RowList> Indexed(Strided layout, int64_t num_rows, IndexName name,
                                         std::span<const int64_t> indices);
  // Lists the first `count` rows of `layout`.
  static RowList Consecutive(Strided layout, int64_t count) { return {layout, nullptr, count}; }
  // Lists rows by addresses that the program computed itself, and does not check them.
  static RowList At(std::span<const int64_t> addresses) {
    return {Strided{}, addresses.data(), std::ssize(addresses)};
  }

  int64_t size() const { return size_; }
  Strided layout() const { return layout_; }
  // Returns null if the ids are 0, 1, 2 and so on.
  const int64_t* ids() const { return ids_; }
  int64_t id(int64_t i) const { return ids_ != nullptr ? ids_[i] : i; }
  template <typename T>
  T* Row(int64_t i) const {
    return layout_.Row<T>(id(i));
  }

  RowList Slice(int64_t first, int64_t count) const {
    if (ids_ != nullptr) return {layout_, ids_ + first, count};
    return {layout_.Shifted(first * layout_.stride), nullptr, count};
  }
  // Returns the same rows, starting `bytes` into each.
  RowList Shifted(int64_t bytes) const { return {layout_.Shifted(bytes), ids_, size_}; }

 private:
  RowList(Strided layout, const int64_t* ids, int64_t size)
      : layout_(layout), ids_(ids), size_(size) {}

  Strided layout_;
  const int64_t* ids_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace sparseops
