#pragma once

#include <atomic>
#include <cstdint>
#include <set>
#include <string>

namespace sparseops {

// The part of a table by which calls and shards tell it from other tables. Any thread may read it
// without a lock.
class TableIdentity {
 public:
  // The reference stays valid for as long as the table lives, even if the table is renamed.
  const std::string& name() const { return *name_; }
  // Starts at 1, and rises when a table replaces another of the same name.
  int64_t version() const { return version_; }
  // Is the same on all shards of one creation, import or file, and differs from any other table's.
  uint64_t origin() const { return origin_; }
  // Changes whenever the table is replaced, altered or opened again. It is never 0.
  uint64_t tag() const { return tag_; }
  // Is unique in the process. A call locks its tables in this order, so calls cannot deadlock.
  int64_t lock_order() const { return lock_order_; }

  // Once the table is shared, only its catalog may call these two.
  void SetName(const std::string& name) { name_ = &*names_.insert(name).first; }
  void SetVersion(int64_t version) { version_ = version; }
  // The table must not be shared yet.
  void SetOrigin(uint64_t origin) { origin_ = origin; }

 protected:
  explicit TableIdentity(const std::string& name);

  void RenewTag();

 private:
  // All the names that the table has had, since a running call may still refer to an earlier one.
  std::set<std::string> names_;
  std::atomic<const std::string*> name_;
  std::atomic<int64_t> version_ = 1;
  uint64_t origin_ = 0;
  std::atomic<uint64_t> tag_;
  int64_t lock_order_;
};

}  // namespace sparseops
