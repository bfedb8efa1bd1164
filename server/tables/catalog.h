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

// Holds a server's tables by name. It is thread-safe. A table that is removed lives on until the
// last call lets go of it.
class Catalog {
 public:
  absl::StatusOr<TablePtr> Find(std::string_view name) const;
  // Returns null if there is no such table.
  TablePtr FindOrNull(std::string_view name) const { return Find(name).value_or(nullptr); }
  // Finds all the tables at one moment, so that a replacement cannot come between two of them.
  absl::StatusOr<std::vector<TablePtr>> Find(std::span<const std::string_view> names) const;
  // Lists the tables in the order of their names.
  std::vector<TablePtr> List() const;
  // Lists only the `wanted` ones. That function is called under the catalog's lock.
  std::vector<TablePtr> List(absl::FunctionRef<bool(Table&)> wanted) const;

  // A change to the catalog holds this from its checks until it is applied, so that such changes
  // are logged in the order in which they are made. Readers do not take it.
  absl::Mutex& change_mutex() ABSL_LOCK_RETURNED(change_mutex_) { return change_mutex_; }

  // Says which existing tables new ones may replace.
  enum class Replace : uint8_t {
    kNothing,
    kSameNames,  // Those of the same names are replaced, unless they are read-only.
    kPreloaded,  // All the preloaded tables are replaced, and no others.
  };
  // Puts tables of distinct names in place at one moment.
  absl::Status Install(std::span<const TablePtr> tables, Replace replace);
  // Returns the error that Install would return now.
  absl::Status CheckInstall(std::span<const std::string_view> names, Replace replace) const;
  // Renames a table, which at the same moment replaces any table that has `new_name`.
  void Rename(std::string_view name, const std::string& new_name, int64_t version);
  // Does nothing if there is no such table.
  void Remove(std::string_view name);

 private:
  absl::Status CheckLocked(std::span<const std::string_view> names, Replace replace) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_);

  absl::Mutex change_mutex_;
  mutable absl::Mutex mutex_;
  // Each key points into the name of its table.
  HashMap<std::string_view, TablePtr> tables_ ABSL_GUARDED_BY(mutex_);
};

absl::Status TableExistsError(std::string_view name);
absl::Status ReadOnlyError(std::string_view name);

}  // namespace sparseops
