#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "kernels/base/hash_map.h"
#include "server/tables/table.h"

namespace sparseops {

inline constexpr size_t kMaxTables = 1 << 16;

// The tables, by name. Thread-safe. A table's memory is freed when the last call lets go of it.
class Catalog {
 public:
  absl::StatusOr<TablePtr> Find(std::string_view name) const;
  // The tables as they were at one moment.
  absl::StatusOr<std::vector<TablePtr>> Find(std::span<const std::string_view> names) const;
  // In the order of their names.
  std::vector<TablePtr> List() const;
  // Only those that are `wanted`, which is asked under the catalog's lock.
  std::vector<TablePtr> List(absl::FunctionRef<bool(Table&)> wanted) const;

  enum class Replace : uint8_t {
    kNothing,
    kSameNames,  // unless they are read-only
    kLoaded,     // all the read-only tables, and no others
  };
  // Puts tables of distinct names in place at one moment.
  absl::Status Install(std::span<const TablePtr> tables, Replace replace);
  // Whether that would succeed now.
  absl::Status CheckInstall(std::span<const std::string_view> names, Replace replace) const;
  // At one moment, one of its tables takes the place of any that has `name`.
  void Rename(const TablePtr& table, const std::string& name, int64_t version);
  // Does nothing if there is no such table.
  void Remove(std::string_view name);

 private:
  absl::Status CheckLocked(std::span<const std::string_view> names, Replace replace) const;

  mutable absl::Mutex mutex_;
  HashMap<std::string_view, TablePtr> tables_;  // a key is its table's name
};

absl::Status TableExistsError(std::string_view name);
absl::Status ReadOnlyError(std::string_view name);

}  // namespace sparseops
