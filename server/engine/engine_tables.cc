// The engine's calls that describe, create, alter, rename and drop tables.
#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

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
                              const TablePtr& table, const api::AlterTableRequest& request,
                              AlterChange& alter) {
  absl::Status refusal = database.Commit(claim, alter, {&table, 1});
  if (!absl::IsResourceExhausted(refusal) || IsRetryable(refusal) || alter.has_reserved() ||
      !table->keyed() || table->spec()->retention.evicts()) {
    return refusal;
  }

  const Shard& shard = table->shard();
  const int64_t affordable = AffordableMaxRows(*table);
  const bool has_limit =
      std::ranges::count(request.fields, "max_rows") > 0 && request.spec.max_rows;
  const int64_t keep = has_limit ? shard.PartOf(*request.spec.max_rows) : INT64_MAX;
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

api::TableInfo Engine::InfoOf(const Table& table) {
  // The tag is read first, so that the spec is at least as new as the tag.
  const uint64_t tag = table.tag();
  return {.name = table.name(),
          .spec = Unparse(*table.spec()),
          .device = table.device().name(),
          .size = table.size(),
          .bytes = table.counters().bytes,
          .step = table.step(),
          .read_only = table.read_only(),
          .version = table.version(),
          .lookups = table.counters().lookups,
          .misses = table.counters().misses,
          .evictions = table.counters().evictions,
          .share = {table.origin(), tag, table.progress().durable.get(),
                    table.progress().confirmed.get()}};
}

absl::StatusOr<api::TableInfo> Engine::GetTable(std::string_view name) const {
  ASSIGN_OR_RETURN(const TablePtr table, FindTable(name));
  return InfoOf(*table);
}

absl::StatusOr<api::TableSummary> Engine::GetSummary(std::string_view name) const {
  ASSIGN_OR_RETURN(const TablePtr table, FindTable(name));
  return api::TableSummary{table->layout().dim, table->version()};
}

absl::StatusOr<api::ListTablesReply> Engine::ListTables(
    const api::ListTablesRequest& request) const {
  constexpr size_t kFewTables = 256;
  const std::vector<std::string>& names = request.names;
  if (names.empty() || names.size() > kFewTables)
    RETURN_IF_ERROR(WorkScope::Check(WorkScope::kLong));
  // This is read before the tables, so that an import that ends meanwhile shows in one of the two.
  api::ListTablesReply reply = {.importing = prepared_imports_ > 0};
  if (names.empty()) {
    for (const TablePtr& table : AllTables()) reply.tables.push_back(InfoOf(*table));
  }
  // Each table is listed once, so that a small request cannot ask for a huge reply.
  for (const std::string_view name : std::set<std::string_view>(names.begin(), names.end())) {
    absl::StatusOr<api::TableInfo> table = GetTable(name);
    if (!table.ok() && !request.missing_ok) return table.status();
    if (table.ok()) reply.tables.push_back(*std::move(table));
  }
  return reply;
}

absl::StatusOr<api::TableInfo> Engine::CreateTable(const api::CreateTableRequest& request) {
  ASSIGN_OR_RETURN(const ParsedSpec spec, Within("create_table", ParseSpec(request.spec)));
  const std::string_view name = request.name;
  Catalog& catalog = database_->catalog();
  const auto existing = [&]() -> absl::StatusOr<TablePtr> {
    ASSIGN_OR_RETURN(TablePtr table, catalog.Find(name));
    if (!request.exist_ok) return TableExistsError(name);
    const std::optional<std::string> mismatch = table->spec()->Mismatch(spec);
    if (!mismatch) return table;
    return absl::AlreadyExistsError(
        Cat(TableExistsError(name).message(), ", with other settings: ", *mismatch));
  };
  const auto create = [&]() -> absl::StatusOr<TablePtr> {
    ASSIGN_OR_RETURN(RequestLedger::Claim claim, database_->ledger().Begin(request.request_id));
    ASSIGN_OR_RETURN(const bool repeat,
                     claim.IsRepeat(FingerprintOf(spec).Add("create").Add(name),
                                    TargetsByName(catalog, {&name, 1}, INT64_MAX)));
    if (repeat) return catalog.Find(name);
    if (auto table = existing(); !absl::IsNotFound(table.status())) return table;

    ASSIGN_OR_RETURN(TablePtr table,
                     placement().NewTable(name, spec, request.device, Table::Start::kInitialized));
    table->SetOrigin(request.origin.value_or(Fingerprint().Add(request.request_id).value()));
    const stored::Create logged = {table->name(), table->history().device,
                                   stored::FromTableSpec(spec), table->origin()};
    const absl::MutexLock lock(&catalog.change_mutex());
    const absl::Status status = InstallNewTables(
        *database_, claim, {&table, 1}, Catalog::Replace::kNothing, {{table.get(), logged}});
    if (absl::IsAlreadyExists(status)) return existing();  // Another call was quicker.
    RETURN_IF_ERROR(status);
    spdlog::info("created table {} on {}", Quoted(table->name()), table->device().name());
    return table;
  };
  ASSIGN_OR_RETURN(const TablePtr table, Within("create_table", database_->Durably({}, create)));
  return InfoOf(*table);
}

absl::StatusOr<api::TableInfo> Engine::AlterTable(const api::AlterTableRequest& request) {
  return Named("alter_table", [&]() -> absl::StatusOr<api::TableInfo> {
    ASSIGN_OR_RETURN(const ParsedDefaults defaults, ParseDefaults(request.spec.defaults));
    ASSIGN_OR_RETURN(TablePtr table, FindTable(request.name, request.expected));
    AlterChange change(*table, request);
    const auto alter = [&](RequestLedger::Claim& claim) -> absl::Status {
      RETURN_IF_ERROR(CommitAlteration(*database_, claim, table, request, change));
      // If this fails, the sweeper tries again.
      EvictDueRows(table, placement(), database_->store()).IgnoreError();
      return absl::OkStatus();
    };
    RETURN_IF_ERROR(
        ChangeOnce(request.request_id, FingerprintOf(request, defaults), {&table, 1}, alter)
            .status());
    api::TableInfo info = InfoOf(*table);
    info.share.unaltered = !change.has_altered();
    return info;
  });
}

absl::StatusOr<api::Reply> Engine::RenameTable(const api::RenameTableRequest& request) {
  Catalog& catalog = database_->catalog();
  const std::string_view name = request.name;
  const std::string_view new_name = request.new_name;
  TablePtr replaced;
  const auto rename = [&]() -> absl::StatusOr<api::Reply> {
    RETURN_IF_ERROR(CheckTableName(new_name));
    if (name == new_name) return Invalid("the table is already named ", Quoted(name));
    ASSIGN_OR_RETURN(RequestLedger::Claim claim, database_->ledger().Begin(request.request_id));
    const absl::MutexLock lock(&catalog.change_mutex());
    const std::string_view names[] = {name, new_name};
    ASSIGN_OR_RETURN(const bool repeat,
                     claim.IsRepeat(Fingerprint().Add("rename").Add(name).Add(new_name),
                                    TargetsByName(catalog, names, 0)));
    if (repeat) return api::Reply{.repeated = true};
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
    return api::Reply{.device = table->device().name()};
  };
  absl::StatusOr<api::Reply> reply = Within("rename_table", database_->Durably({}, rename));
  if (reply.ok() && replaced && database_->store()) database_->store()->Discard(*replaced);
  return reply;
}

absl::StatusOr<api::Reply> Engine::DropTable(const api::DropTableRequest& request) {
  const std::string_view name = request.name;
  Catalog& catalog = database_->catalog();
  TablePtr table;
  const auto drop = [&]() -> absl::StatusOr<api::Reply> {
    ASSIGN_OR_RETURN(RequestLedger::Claim claim, database_->ledger().Begin(request.request_id));
    const absl::MutexLock lock(&catalog.change_mutex());
    ASSIGN_OR_RETURN(const bool repeat, claim.IsRepeat(Fingerprint().Add("drop").Add(name),
                                                       TargetsByName(catalog, {&name, 1}, 0)));
    if (repeat) return api::Reply{.repeated = true};
    ASSIGN_OR_RETURN(table, catalog.Find(name));
    if (table->read_only()) return ReadOnlyError(name);
    CatalogChange change(*database_, {{table.get(), stored::Drop{table->name()}}});
    RETURN_IF_ERROR(database_->Commit(claim, change));
    spdlog::info("dropped table {}", Quoted(name));
    return api::Reply{.device = table->device().name()};
  };
  absl::StatusOr<api::Reply> reply = Within("drop_table", database_->Durably({}, drop));
  if (reply.ok() && table && database_->store()) database_->store()->Discard(*table);
  return reply;
}

}  // namespace sparseops
