// The engine's calls that create, alter, rename and drop tables.
#include <spdlog/spdlog.h>

#include <algorithm>

#include "kernels/base/memory_meter.h"
#include "kernels/base/work_scope.h"
#include "server/engine/alter.h"
#include "server/engine/batch.h"
#include "server/engine/catalog_change.h"
#include "server/engine/engine.h"
#include "server/engine/fingerprints.h"
#include "server/tables/upkeep.h"

namespace sparseops {
namespace {

// Commits an alteration. A table that begins to evict needs memory to keep its rows in order. On a
// full server, this gets that memory by first evicting the rows that exceed the new max_rows.
absl::Status CommitAlteration(Database& database, RequestLedger::Claim& claim,
                              const TablePtr& table, const AlterTableRequest& request,
                              AlterChange& alter) {
  absl::Status refusal = database.Commit(claim, alter, {&table, 1});
  if (!absl::IsResourceExhausted(refusal) || IsRetryable(refusal) || alter.has_reserved() ||
      !table->keyed() || table->spec()->retention.evicts()) {
    return refusal;
  }

  const Shard& shard = table->shard();
  const int64_t affordable = AffordableMaxRows(*table);
  const bool has_limit =
      std::ranges::count(request.fields, "max_rows") > 0 && request.retention.max_rows;
  const int64_t keep = has_limit ? shard.PartOf(*request.retention.max_rows) : INT64_MAX;
  if (std::min(keep, table->size()) > affordable) {
    return absl::ResourceExhaustedError(
        Cat(refusal.message(), "; there is room for a max_rows of ", affordable * shard.count));
  }
  RETURN_IF_ERROR(WorkScope::BeginEffects(WorkScope::kLong));
  const WorkScope::Uninterruptible once_rows_go;
  MemoryMeter::StopRefusing();
  absl::Status status = Trim(table, keep, database.placement(), database.store());
  if (status.ok()) status = database.Commit(claim, alter, {&table, 1});
  if (status.ok()) return absl::OkStatus();
  return absl::UnavailableError(
      Cat("rows may have been evicted, but max_rows is not set yet: ", status.message()));
}

}  // namespace

absl::StatusOr<TablePtr> Engine::CreateTable(const CreateTableRequest& request) {
  Catalog& catalog = database_->catalog();
  const auto existing = [&]() -> absl::StatusOr<TablePtr> {
    ASSIGN_OR_RETURN(TablePtr table, catalog.Find(request.name));
    if (!request.exist_ok) return TableExistsError(request.name);
    const std::optional<std::string> mismatch = table->spec()->Mismatch(request.spec);
    if (!mismatch) return table;
    return absl::AlreadyExistsError(
        Cat(TableExistsError(request.name).message(), ", with other settings: ", *mismatch));
  };
  const auto create = [&]() -> absl::StatusOr<TablePtr> {
    ASSIGN_OR_RETURN(RequestLedger::Claim claim, database_->ledger().Begin(request.request_id));
    ASSIGN_OR_RETURN(const bool repeat,
                     claim.IsRepeat(FingerprintOf(request.spec).Add("create").Add(request.name),
                                    TargetsByName(catalog, {&request.name, 1}, INT64_MAX)));
    if (repeat) return catalog.Find(request.name);
    if (auto table = existing(); !absl::IsNotFound(table.status())) return table;

    ASSIGN_OR_RETURN(TablePtr table,
                     placement().NewTable(request.name, request.spec, request.device,
                                          Table::Start::kInitialized));
    table->SetOrigin(request.origin.value_or(Fingerprint().Add(request.request_id).value()));
    const stored::Create logged = {table->name(), table->history().device,
                                   stored::FromTableSpec(request.spec), table->origin()};
    const absl::MutexLock lock(&catalog.change_mutex());
    const absl::Status status = InstallNewTables(
        *database_, claim, {&table, 1}, Catalog::Replace::kNothing, {{table.get(), logged}});
    if (absl::IsAlreadyExists(status)) return existing();  // Another call was quicker.
    RETURN_IF_ERROR(status);
    spdlog::info("created table {} on {}", Quoted(table->name()), table->device().name());
    return table;
  };
  return Within("create_table", database_->Durably({}, create));
}

absl::StatusOr<AlterReply> Engine::AlterTable(const AlterTableRequest& request) {
  return Named("alter_table", [&]() -> absl::StatusOr<AlterReply> {
    ASSIGN_OR_RETURN(TablePtr table, FindTable(request.name, request.expected));
    AlterChange change(*table, request);
    const auto alter = [&](RequestLedger::Claim& claim) -> absl::Status {
      RETURN_IF_ERROR(CommitAlteration(*database_, claim, table, request, change));
      // If this fails, the sweeper tries again.
      EvictDueRows(table, placement(), database_->store()).IgnoreError();
      return absl::OkStatus();
    };
    RETURN_IF_ERROR(
        ChangeOnce(request.request_id, FingerprintOf(request), {&table, 1}, alter).status());
    return AlterReply{table, change.has_altered()};
  });
}

absl::StatusOr<Reply> Engine::RenameTable(const RenameTableRequest& request) {
  Catalog& catalog = database_->catalog();
  const std::string_view name = request.name;
  const std::string_view new_name = request.new_name;
  TablePtr replaced;
  const auto rename = [&]() -> absl::StatusOr<Reply> {
    RETURN_IF_ERROR(CheckTableName(new_name));
    if (name == new_name) return Invalid("the table is already named ", Quoted(name));
    ASSIGN_OR_RETURN(RequestLedger::Claim claim, database_->ledger().Begin(request.request_id));
    const absl::MutexLock lock(&catalog.change_mutex());
    const std::string_view names[] = {name, new_name};
    ASSIGN_OR_RETURN(const bool repeat,
                     claim.IsRepeat(Fingerprint().Add("rename").Add(name).Add(new_name),
                                    TargetsByName(catalog, names, 0)));
    if (repeat) return Reply{.repeated = true};
    ASSIGN_OR_RETURN(const TablePtr table, catalog.Find(name));
    if (table->read_only()) return ReadOnlyError(name);
    replaced = catalog.FindOrNull(new_name);
    const uint64_t tags[] = {table->tag(), replaced ? replaced->tag() : 0};
    if (!request.tags.empty() && !std::ranges::equal(request.tags, tags)) {
      return absl::FailedPreconditionError("one of the tables has changed since the client asked");
    }
    if (replaced && !request.replace) return TableExistsError(new_name);
    if (replaced && replaced->read_only()) return ReadOnlyError(new_name);
    const stored::Rename logged = {std::string(new_name), replaced ? replaced->history().id : 0,
                                   replaced ? replaced->version() + 1 : table->version(),
                                   database_->NewTableId()};
    claim.SetNewestTable(logged.number);
    CatalogChange change(*database_, {{table.get(), logged}});
    RETURN_IF_ERROR(database_->Commit(claim, change));
    spdlog::info("renamed table {} to {}", Quoted(name), Quoted(new_name));
    return Reply{.device = table->device().name()};
  };
  absl::StatusOr<Reply> reply = Within("rename_table", database_->Durably({}, rename));
  if (reply.ok() && replaced && database_->store()) database_->store()->Discard(*replaced);
  return reply;
}

absl::StatusOr<Reply> Engine::DropTable(std::string_view name, std::string_view request_id) {
  Catalog& catalog = database_->catalog();
  TablePtr table;
  const auto drop = [&]() -> absl::StatusOr<Reply> {
    ASSIGN_OR_RETURN(RequestLedger::Claim claim, database_->ledger().Begin(request_id));
    const absl::MutexLock lock(&catalog.change_mutex());
    ASSIGN_OR_RETURN(const bool repeat, claim.IsRepeat(Fingerprint().Add("drop").Add(name),
                                                       TargetsByName(catalog, {&name, 1}, 0)));
    if (repeat) return Reply{.repeated = true};
    ASSIGN_OR_RETURN(table, catalog.Find(name));
    if (table->read_only()) return ReadOnlyError(name);
    CatalogChange change(*database_, {{table.get(), stored::Drop{table->name()}}});
    RETURN_IF_ERROR(database_->Commit(claim, change));
    spdlog::info("dropped table {}", Quoted(name));
    return Reply{.device = table->device().name()};
  };
  absl::StatusOr<Reply> reply = Within("drop_table", database_->Durably({}, drop));
  if (reply.ok() && table && database_->store()) database_->store()->Discard(*table);
  return reply;
}

}  // namespace sparseops
