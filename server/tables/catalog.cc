#include "server/tables/catalog.h"

#include <algorithm>

namespace sparseops {
namespace {

absl::Status NoTableError(std::string_view name) {
  return absl::NotFoundError(Cat("there is no table ", Quoted(name)));
}

}  // namespace

absl::Status TableExistsError(std::string_view name) {
  return absl::AlreadyExistsError(Cat("there is already a table ", Quoted(name)));
}

absl::StatusOr<TablePtr> Catalog::Find(std::string_view name) const {
  ASSIGN_OR_RETURN(std::vector<TablePtr> tables, Find(std::span(&name, 1)));
  return std::move(tables[0]);
}

absl::StatusOr<std::vector<TablePtr>> Catalog::Find(std::span<const std::string_view> names) const {
  std::vector<TablePtr> tables;
  tables.reserve(names.size());
  const absl::ReaderMutexLock lock(&mutex_);
  for (const std::string_view name : names) {
    const auto entry = tables_.find(name);
    if (entry == tables_.end()) return NoTableError(name);
    tables.push_back(entry->second);
  }
  return tables;
}

std::vector<TablePtr> Catalog::List() const {
  std::vector<TablePtr> tables;
  {
    const absl::ReaderMutexLock lock(&mutex_);
    for (const auto& [name, table] : tables_) tables.push_back(table);
  }
  std::ranges::sort(tables, {}, &Table::name);
  return tables;
}

absl::Status Catalog::Add(const TablePtr& table) {
  const absl::MutexLock lock(&mutex_);
  if (tables_.size() >= kMaxTables) {
    return absl::ResourceExhaustedError(Cat("a server holds at most ", kMaxTables, " tables"));
  }
  const bool added = tables_.emplace(table->name(), table).second;
  return added ? absl::OkStatus() : TableExistsError(table->name());
}

absl::Status Catalog::Remove(const TablePtr& table) {
  const absl::MutexLock lock(&mutex_);
  const auto entry = tables_.find(table->name());
  if (entry == tables_.end() || entry->second != table) return NoTableError(table->name());
  tables_.erase(entry);
  return absl::OkStatus();
}

}  // namespace sparseops
