#include "server/engine/replay.h"

#include "server/engine/alter.h"
#include "server/engine/catalog_change.h"
#include "server/engine/rows.h"
#include "server/engine/update.h"
#include "server/tables/upkeep.h"

namespace sparseops {
namespace {

template <typename... Kinds>
bool IsOneOf(const stored::Action& action) {
  return (std::holds_alternative<Kinds>(action) || ...);
}

// Returns the change that an action other than a step makes to one table.
absl::StatusOr<std::unique_ptr<Change>> ChangeOf(Table& table, const stored::Action& action) {
  if (const auto* write = std::get_if<stored::Write>(&action)) return StoredWrite(table, *write);
  if (const auto* erase = std::get_if<stored::Delete>(&action)) return StoredDelete(table, *erase);
  if (const auto* evict = std::get_if<stored::Evict>(&action)) return NewEviction(table, *evict);
  return std::make_unique<AlterChange>(table, std::get<stored::Alter>(action));
}

// Returns the change that makes each action on its table. Only an update has several tables.
absl::StatusOr<std::unique_ptr<Change>> ChangeOf(
    std::span<const TablePtr> tables, std::span<const stored::TableAction* const> actions,
    const Streams& streams) {
  if (tables.size() == 1 && !IsOneOf<stored::Step>(actions[0]->action)) {
    absl::StatusOr<std::unique_ptr<Change>> change = ChangeOf(*tables[0], actions[0]->action);
    RETURN_IF_ERROR(InTable(*tables[0], change.status()));
    return change;
  }
  auto update = std::make_unique<UpdateChange>();
  for (size_t i = 0; i < tables.size(); ++i) {
    const auto* step = std::get_if<stored::Step>(&actions[i]->action);
    if (step == nullptr) return absl::DataLossError("only an update can change several tables");
    RETURN_IF_ERROR(InTable(*tables[i], update->Add(*step, *tables[i], streams)));
  }
  return update;
}

}  // namespace

Replayer::Replayer(Database& database) : database_(database) {
  for (const TablePtr& table : catalog_.List()) tables_[table->history().id] = table;
}

absl::Status Replayer::Apply(int64_t sequence, const stored::LogEntry& entry) {
  for (const stored::TableAction& logged : entry.actions) {
    RETURN_IF_ERROR(stored::CheckCounts({logged.table, logged.clock}));
    store_.NoteNumber(logged.table);
  }
  RETURN_IF_ERROR(ChangeCatalog(entry.actions));
  RETURN_IF_ERROR(ChangeTables(sequence, entry.actions));
  for (const stored::TableAction& logged : entry.actions) {
    const TablePtr table = Find(logged.table);
    if (table == nullptr) continue;
    RETURN_IF_ERROR(stored::RestoreProgress(*table, logged.progress));
    table->clock().StopAt(std::max(table->clock().Now(), logged.clock));
    // Later changes may have needed the memory that the sweeper freed after this one.
    RETURN_IF_ERROR(InTable(*table, Shrink(*table, ShrinkWhen::kWasteful)));
  }
  database_.ledger().Add(entry.request);
  database_.ledger().Add(stored::Upgrade(entry.version_1_request, store_.last_number()));
  return absl::OkStatus();
}

TablePtr Replayer::Find(int64_t id) const {
  const auto found = tables_.find(id);
  return found == tables_.end() ? nullptr : found->second;
}

absl::Status Replayer::ChangeCatalog(std::span<const stored::TableAction> actions) {
  const absl::MutexLock lock(&catalog_.change_mutex());
  Change::Actions moves;
  std::vector<TablePtr> made;
  std::vector<TablePtr> removed;
  for (const stored::TableAction& logged : actions) {
    TablePtr table = Find(logged.table);
    if (!IsOneOf<stored::Create, stored::Import, stored::Rename, stored::Drop>(logged.action))
      continue;
    std::string name;  // The table that has this name now is dropped or replaced.
    if (const auto* rename = std::get_if<stored::Rename>(&logged.action)) {
      RETURN_IF_ERROR(CheckTableName(name = rename->name));
      RETURN_IF_ERROR(stored::CheckCounts({rename->version, rename->number}));
      store_.NoteNumber(rename->number);
      if (table) moves.emplace_back(table.get(), *rename);
    } else if (const auto* drop = std::get_if<stored::Drop>(&logged.action)) {
      name = table ? std::exchange(table, nullptr)->name() : drop->name;
    } else {
      if (logged.table == 0 || table) return stored::UsedIdError();
      ASSIGN_OR_RETURN(table, MakeTable(logged));
      name = table ? table->name() : std::get<stored::Import>(logged.action).name;
      if (table) made.push_back(tables_[logged.table] = table);
    }
    const TablePtr old = catalog_.FindOrNull(name);
    if (old == nullptr) continue;
    removed.push_back(old);
    // It goes even if the table that replaced it is not here, because that table's file is gone.
    if (table == nullptr) moves.emplace_back(old.get(), stored::Drop());
  }
  if (moves.empty() && made.empty()) return absl::OkStatus();

  const bool imports = !made.empty() && made[0]->history().imported;
  CatalogChange change(database_, std::move(moves), made,
                       imports ? Catalog::Replace::kSameNames : Catalog::Replace::kNothing);
  RequestLedger::Claim no_request;
  ASSIGN_OR_RETURN(const Streams streams, database_.placement().LeaseToChange({}));
  RETURN_IF_ERROR(Transaction(nullptr, no_request, {{}, streams}).Redo(change, {}));
  for (const TablePtr& table : removed) tables_.erase(table->history().id);
  return absl::OkStatus();
}

// Returns null for an import whose file is gone, because a later entry removed its table.
absl::StatusOr<TablePtr> Replayer::MakeTable(const stored::TableAction& logged) {
  if (const auto* create = std::get_if<stored::Create>(&logged.action)) {
    ASSIGN_OR_RETURN(const ParsedSpec spec, stored::ToTableSpec(create->spec));
    ASSIGN_OR_RETURN(TablePtr table,
                     database_.placement().RestoreTable(create->name, spec, create->device,
                                                        Table::Start::kInitialized));
    table->SetOrigin(create->origin);
    table->history().id = logged.table;
    table->clock().StopAt(logged.clock);
    return table;
  }
  const auto& import = std::get<stored::Import>(logged.action);
  ASSIGN_OR_RETURN(TablePtr table, store_.Read(import.file, import.origin));
  if (table == nullptr) return table;
  // Format version 1 did not log the table's version.
  const TablePtr old = catalog_.FindOrNull(table->name());
  table->SetVersion(import.version.value_or(old ? old->version() + 1 : 1));
  RETURN_IF_ERROR(stored::CheckCounts({table->version()}));
  table->history().id = logged.table;
  table->history().imported = true;
  return table;
}

absl::Status Replayer::ChangeTables(int64_t sequence,
                                    std::span<const stored::TableAction> actions) {
  std::vector<TablePtr> tables;
  std::vector<const stored::TableAction*> due;
  for (const stored::TableAction& logged : actions) {
    using stored::Alter, stored::Delete, stored::Evict, stored::Step, stored::Write;
    if (!IsOneOf<Step, Write, Delete, Evict, Alter>(logged.action)) continue;
    // The table may have been dropped while the change was under way, or its file may hold it.
    const TablePtr table = Find(logged.table);
    if (table == nullptr || sequence <= table->history().file_sequence) continue;
    tables.push_back(table);
    due.push_back(&logged);
  }
  if (tables.empty()) return absl::OkStatus();

  ASSIGN_OR_RETURN(const Streams streams, database_.placement().LeaseToChange(tables));
  ASSIGN_OR_RETURN(const std::unique_ptr<Change> change, ChangeOf(tables, due, streams));
  RequestLedger::Claim no_request;
  Transaction transaction(nullptr, no_request, {tables, streams});
  if (transaction.locks().tables().size() != tables.size()) {
    return absl::DataLossError("it changes a table twice");
  }
  for (size_t i = 0; i < tables.size(); ++i) {
    tables[i]->change_time(transaction.locks()) = due[i]->clock;
    tables[i]->history().sequence = sequence;
  }
  return transaction.Redo(*change, tables);
}

}  // namespace sparseops
