#include "server/engine/catalog_change.h"

namespace sparseops {

absl::Status CatalogChange::Apply(const PublishLocks& /*locks*/) {
  Catalog& catalog = database_.catalog();
  for (const auto& [table, action] : actions_) {
    if (std::holds_alternative<stored::Drop>(action)) catalog.Remove(table->name());
    if (const auto* rename = std::get_if<stored::Rename>(&action)) {
      table->history().renamed = rename->number;
      catalog.Rename(table->name(), rename->name, rename->version);
    }
  }
  for (const TablePtr& table : new_tables_) {
    if (table->history().file != 0) database_.store()->Keep(*table);
  }
  return catalog.Install(new_tables_, replace_);
}

absl::Status InstallNewTables(Database& database, RequestLedger::Claim& claim,
                              std::span<const TablePtr> tables, Catalog::Replace replace,
                              Change::Actions actions) {
  std::vector<std::string_view> names;
  for (const TablePtr& table : tables) names.push_back(table->name());
  RETURN_IF_ERROR(database.catalog().CheckInstall(names, replace));
  for (const TablePtr& table : tables) {
    table->history().id = table->read_only() ? 0 : database.NewTableId();
  }
  claim.SetNewestTable(database.NewTableId());
  CatalogChange install(database, std::move(actions), tables, replace);
  return database.Commit(claim, install);
}

}  // namespace sparseops
