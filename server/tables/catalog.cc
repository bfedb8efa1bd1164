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

absl::Status ReadOnlyError(std::string_view name) {
  return absl::FailedPreconditionError(
      Cat("table ", Quoted(name), " is read-only: it comes from --load"));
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
  return List([](Table& /*table*/) { return true; });
}

std::vector<TablePtr> Catalog::List(absl::FunctionRef<bool(Table&)> wanted) const {
  std::vector<TablePtr> tables;
  {
    const absl::ReaderMutexLock lock(&mutex_);
    for (const auto& [name, table] : tables_) {
      if (wanted(*table)) tables.push_back(table);
    }
  }
  std::ranges::sort(tables, {}, &Table::name);
  return tables;
}

absl::Status Catalog::CheckLocked(std::span<const std::string_view> names, Replace replace) const {
  size_t total = tables_.size();
  for (const std::string_view name : names) {
    const auto entry = tables_.find(name);
    if (entry == tables_.end()) {
      ++total;
    } else if (replace == Replace::kSameNames) {
      if (entry->second->read_only()) return ReadOnlyError(name);
    } else if (replace == Replace::kNothing || !entry->second->read_only()) {
      return TableExistsError(name);
    }
  }
  if (total <= kMaxTables) return absl::OkStatus();
  return absl::ResourceExhaustedError(Cat("a server holds at most ", kMaxTables, " tables"));
}

absl::Status Catalog::CheckInstall(std::span<const std::string_view> names, Replace replace) const {
  const absl::ReaderMutexLock lock(&mutex_);
  return CheckLocked(names, replace);
}

absl::Status Catalog::Install(std::span<const TablePtr> tables, Replace replace) {
  std::vector<std::string_view> names;
  for (const TablePtr& table : tables) names.push_back(table->name());
  std::vector<TablePtr> old;  // This is freed after the lock is released.
  const absl::MutexLock lock(&mutex_);
  RETURN_IF_ERROR(CheckLocked(names, replace));
  for (const TablePtr& table : tables) {
    if (auto entry = tables_.extract(table->name())) old.push_back(std::move(entry.mapped()));
  }
  if (replace == Replace::kPreloaded) {
    for (const auto& [name, table] : tables_) {
      if (table->read_only()) old.push_back(table);
    }
    for (const TablePtr& table : old) tables_.erase(table->name());
  }
  for (const TablePtr& table : tables) tables_.emplace(table->name(), table);
  return absl::OkStatus();
}

void Catalog::Rename(std::string_view name, const std::string& new_name, int64_t version) {
  decltype(tables_)::node_type old;  // This is freed after the lock is released.
  const absl::MutexLock lock(&mutex_);
  const auto renamed = tables_.extract(name);
  if (!renamed) return;
  old = tables_.extract(new_name);
  const TablePtr& table = renamed.mapped();
  table->SetName(new_name);
  table->SetVersion(version);
  tables_.emplace(table->name(), table);
}

void Catalog::Remove(std::string_view name) {
  decltype(tables_)::node_type old;  // This is freed after the lock is released.
  const absl::MutexLock lock(&mutex_);
  old = tables_.extract(name);
}

}  // namespace sparseops
