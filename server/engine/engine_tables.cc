// The engine's calls that create, alter, rename and drop tables.
#include <spdlog/spdlog.h>

#include <algorithm>

#include "kernels/base/memory_meter.h"
#include "kernels/base/work_scope.h"
#include "server/engine/alter.h"
#include "server/engine/batch.h"
#include "server/engine/engine.h"
#include "server/engine/fingerprints.h"

namespace sparseops {

RequestLedger::Targets Engine::TargetsByName(std::span<const std::string_view> names,
                                             int64_t if_absent) const {
  RequestLedger::Targets targets;
  for (const std::string_view name : names) {
    const TablePtr table = Existing(name);
    targets.newest_table =
        std::max(targets.newest_table, table ? table->history().named() : if_absent);
  }
  return targets;
}

absl::Status Engine::Install(RequestLedger::Claim& claim, std::span<const TablePtr> tables,
                             Catalog::Replace replace, Change::Actions actions) {
  std::vector<std::string_view> names;
  for (const TablePtr& table : tables) names.push_back(table->name());
  RETURN_IF_ERROR(catalog_.CheckInstall(names, replace));
  for (const TablePtr& table : tables) table->history().id = table->read_only() ? 0 : NewTableId();
  claim.SetNewestTable(NewTableId());
  SimpleChange install(std::move(actions), [&] {
    for (const TablePtr& table : tables) {
      if (table->history().file != 0) store_->Keep(*table);
    }
    return catalog_.Install(tables, replace);
  });
  return Commit(claim, install, {});
}

absl::StatusOr<TablePtr> Engine::CreateTable(const CreateTableRequest& request) {
  const auto existing = [&]() -> absl::StatusOr<TablePtr> {
    ASSIGN_OR_RETURN(TablePtr table, catalog_.Find(request.name));
    if (!request.exist_ok) return TableExistsError(request.name);
    const std::optional<std::string> mismatch = table->spec()->Mismatch(request.spec);
    if (!mismatch) return table;
    return absl::AlreadyExistsError(
        Cat(TableExistsError(request.name).message(), ", with other settings: ", *mismatch));
  };
  const auto create = [&]() -> absl::StatusOr<TablePtr> {
    ASSIGN_OR_RETURN(RequestLedger::Claim claim, ledger_.Begin(request.request_id));
    ASSIGN_OR_RETURN(const bool repeat,
                     claim.IsRepeat(FingerprintOf(request.spec).Add("create").Add(request.name),
                                    TargetsByName({&request.name, 1}, INT64_MAX)));
    if (repeat) return catalog_.Find(request.name);
    if (auto table = existing(); !absl::IsNotFound(table.status())) return table;

    ASSIGN_OR_RETURN(TablePtr table,
                     placement_->NewTable(request.name, request.spec, request.device,
                                          Table::Start::kInitialized));
    table->SetOrigin(request.origin.value_or(Fingerprint().Add(request.request_id).value()));
    const stored::Create logged = {table->name(), table->history().device,
                                   stored::FromTableSpec(request.spec), table->origin()};
    const absl::MutexLock lock(&catalog_changes_);
    const absl::Status status =
        Install(claim, {&table, 1}, Catalog::Replace::kNothing, {{table.get(), logged}});
    if (absl::IsAlreadyExists(status)) return existing();  // another call was quicker
    RETURN_IF_ERROR(status);
    spdlog::info("created table {} on {}", Quoted(table->name()), table->device().name());
    return table;
  };
  return Within("create_table", Durably({}, create));
}

absl::Status Engine::Alter(RequestLedger::Claim& claim, const TablePtr& table,
                           const AlterTableRequest& request, AlterChange& alter) {
  absl::Status refusal = Commit(claim, alter, {&table, 1});
  if (!absl::IsResourceExhausted(refusal) || IsRetryable(refusal) || alter.has_reserved() ||
      table->spec()->retention.evicts()) {
    return refusal;
  }

  // Putting the rows in order takes memory, which on a full server those that are to go must give.
  const int64_t affordable = table->AffordableMaxRows();
  const bool has_limit =
      std::ranges::count(request.fields, "max_rows") > 0 && request.retention.max_rows;
  const int64_t keep = has_limit ? shard().PartOf(*request.retention.max_rows) : INT64_MAX;
  if (std::min(keep, table->size()) > affordable) {
    return absl::ResourceExhaustedError(
        Cat(refusal.message(), "; there is room for a max_rows of ", affordable * shard().count));
  }
  RETURN_IF_ERROR(WorkScope::BeginEffects(WorkScope::kLong));
  const WorkScope::Uninterruptible once_rows_go;
  MemoryMeter::StopRefusing();
  absl::Status status = Trim(table, keep, *placement_, store_.get());
  if (status.ok()) status = Commit(claim, alter, {&table, 1});
  if (status.ok()) return absl::OkStatus();
  return absl::UnavailableError(
      Cat("rows may have been evicted, but max_rows is not set yet: ", status.message()));
}

absl::StatusOr<AlterReply> Engine::AlterTable(const AlterTableRequest& request) {
  return Named("alter_table", [&]() -> absl::StatusOr<AlterReply> {
    ASSIGN_OR_RETURN(TablePtr table, FindTable(request.name, request.expected));
    AlterChange change(*table, request);
    const auto alter = [&](RequestLedger::Claim& claim) -> absl::Status {
      RETURN_IF_ERROR(Alter(claim, table, request, change));
      EvictDueRows(table, *placement_, store_.get()).IgnoreError();  // the sweeper tries again
      return absl::OkStatus();
    };
    RETURN_IF_ERROR(
        ChangeOnce(request.request_id, FingerprintOf(request), {&table, 1}, alter).status());
    return AlterReply{table, change.has_altered()};
  });
}

absl::StatusOr<Reply> Engine::RenameTable(const RenameTableRequest& request) {
  const std::string_view name = request.name;
  const std::string_view new_name = request.new_name;
  TablePtr replaced;
  const auto rename = [&]() -> absl::StatusOr<Reply> {
    RETURN_IF_ERROR(CheckTableName(new_name));
    if (name == new_name) return Invalid("the table is already named ", Quoted(name));
    ASSIGN_OR_RETURN(RequestLedger::Claim claim, ledger_.Begin(request.request_id));
    const absl::MutexLock lock(&catalog_changes_);
    const std::string_view names[] = {name, new_name};
    ASSIGN_OR_RETURN(const bool repeat,
                     claim.IsRepeat(Fingerprint().Add("rename").Add(name).Add(new_name),
                                    TargetsByName(names, 0)));
    if (repeat) return Reply{.repeated = true};
    ASSIGN_OR_RETURN(const TablePtr table, catalog_.Find(name));
    if (table->read_only()) return ReadOnlyError(name);
    replaced = Existing(new_name);
    const uint64_t tags[] = {table->tag(), replaced ? replaced->tag() : 0};
    if (!request.tags.empty() && !std::ranges::equal(request.tags, tags)) {
      return absl::FailedPreconditionError("one of the tables has changed since the client asked");
    }
    if (replaced && !request.replace) return TableExistsError(new_name);
    if (replaced && replaced->read_only()) return ReadOnlyError(new_name);
    const stored::Rename logged = {std::string(new_name), replaced ? replaced->history().id : 0,
                                   replaced ? replaced->version() + 1 : table->version(),
                                   NewTableId()};
    claim.SetNewestTable(logged.number);
    SimpleChange move({{table.get(), logged}}, [&] {
      table->history().renamed = logged.number;
      catalog_.Rename(table, logged.name, logged.version);
      return absl::OkStatus();
    });
    RETURN_IF_ERROR(Commit(claim, move, {}));
    spdlog::info("renamed table {} to {}", Quoted(name), Quoted(new_name));
    return Reply{.device = table->device().name()};
  };
  absl::StatusOr<Reply> reply = Within("rename_table", Durably({}, rename));
  if (reply.ok() && replaced && store_) store_->Discard(*replaced);
  return reply;
}

absl::StatusOr<Reply> Engine::DropTable(std::string_view name, std::string_view request_id) {
  TablePtr table;
  const auto drop = [&]() -> absl::StatusOr<Reply> {
    ASSIGN_OR_RETURN(RequestLedger::Claim claim, ledger_.Begin(request_id));
    const absl::MutexLock lock(&catalog_changes_);
    ASSIGN_OR_RETURN(const bool repeat, claim.IsRepeat(Fingerprint().Add("drop").Add(name),
                                                       TargetsByName({&name, 1}, 0)));
    if (repeat) return Reply{.repeated = true};
    ASSIGN_OR_RETURN(table, catalog_.Find(name));
    if (table->read_only()) return ReadOnlyError(name);
    SimpleChange remove({{table.get(), stored::Drop{table->name()}}}, [&] {
      catalog_.Remove(name);
      return absl::OkStatus();
    });
    // It does not wait for the table's writers, whose changes go with the table.
    RETURN_IF_ERROR(Commit(claim, remove, {}));
    spdlog::info("dropped table {}", Quoted(name));
    return Reply{.device = table->device().name()};
  };
  absl::StatusOr<Reply> reply = Within("drop_table", Durably({}, drop));
  if (reply.ok() && table && store_) store_->Discard(*table);
  return reply;
}

}  // namespace sparseops
