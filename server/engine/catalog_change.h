#pragma once

#include "server/durability/database.h"

namespace sparseops {

// Renames, drops or adds tables. Whoever commits it holds Catalog::change_mutex. The database and
// all the tables that it is given outlive it.
//
// It locks no table. A change to rows that is under way meanwhile therefore goes with its table,
// and may reach the log after the table has been dropped or replaced.
class CatalogChange final : public Change {
 public:
  // It makes the renamings and drops among `actions`, and then adds `new_tables` at one moment.
  CatalogChange(Database& database, Actions actions, std::span<const TablePtr> new_tables = {},
                Catalog::Replace replace = Catalog::Replace::kNothing)
      : database_(database),
        actions_(std::move(actions)),
        new_tables_(new_tables),
        replace_(replace) {}

  Actions Describe() override { return actions_; }
  absl::Status Apply(const PublishLocks& locks) override;
  bool counts() const override { return false; }

 private:
  Database& database_;
  const Actions actions_;
  const std::span<const TablePtr> new_tables_;
  const Catalog::Replace replace_;
};

// Gives a call's new tables their ids, and commits a CatalogChange that adds them.
absl::Status InstallNewTables(Database& database, RequestLedger::Claim& claim,
                              std::span<const TablePtr> tables, Catalog::Replace replace,
                              Change::Actions actions);

}  // namespace sparseops
