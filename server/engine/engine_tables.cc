// The engine's calls on whole tables.
#include <spdlog/spdlog.h>

#include <set>

#include "absl/cleanup/cleanup.h"
#include "server/engine/alter.h"
#include "server/engine/batch.h"
#include "server/engine/engine.h"
#include "server/engine/fingerprints.h"

namespace sparseops {
namespace {

absl::Status CheckDistinct(std::span<const std::string_view> names) {
  if (names.size() > kMaxTables) return Invalid("there are more than ", kMaxTables, " tables");
  std::set<std::string_view> seen;
  for (const std::string_view name : names) {
    if (!seen.insert(name).second) return Invalid("table ", Quoted(name), " is named twice");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Engine::Install(RequestLedger::Claim& claim, std::span<const TablePtr> tables,
                             Catalog::Replace replace, Change::Actions actions) {
  std::vector<std::string_view> names;
  for (const TablePtr& table : tables) names.push_back(table->name());
  const absl::MutexLock lock(&catalog_changes_);
  RETURN_IF_ERROR(catalog_.CheckInstall(names, replace));
  SimpleChange install(std::move(actions), [&] {
    for (const TablePtr& table : tables) {
      if (table->history().file != 0) store_->Keep(*table);
    }
    return catalog_.Install(tables, replace);
  });
  return Commit(claim, install, {});
}

// An import is too large for the log, which only names its files.
absl::Status Engine::InstallImported(RequestLedger::Claim& claim, std::span<const TablePtr> tables,
                                     const ImportRequest& request) {
  const Catalog::Replace replace = request.replace;
  if (!store_ || replace == Catalog::Replace::kLoaded) return Install(claim, tables, replace, {});
  absl::Cleanup discard = [&] {
    for (const TablePtr& table : tables) store_->Discard(*table);
  };
  Pacer pacer = NewPacer();
  Change::Actions actions;
  for (const TablePtr& table : tables) {
    RETURN_IF_ERROR(store_->Save(table, [&] {
      pacer.Rest();
      request.still_working();
      return absl::OkStatus();
    }));
    actions.emplace_back(table.get(), stored::Import{table->history().file});
  }
  RETURN_IF_ERROR(Install(claim, tables, replace, std::move(actions)));
  std::move(discard).Cancel();
  return WaitForLog();
}

absl::StatusOr<TablePtr> Engine::CreateTable(const CreateTableRequest& request) {
  const auto existing = [&]() -> absl::StatusOr<TablePtr> {
    ASSIGN_OR_RETURN(TablePtr table, catalog_.Find(request.name));
    if (!request.exist_ok) return TableExistsError(request.name);
    if (*table->spec() == request.spec) return table;
    return absl::AlreadyExistsError(
        Cat(TableExistsError(request.name).message(), ", with other settings"));
  };
  return Changing("create_table", [&]() -> absl::StatusOr<TablePtr> {
    ASSIGN_OR_RETURN(RequestLedger::Claim claim,
                     ledger_.Begin(request.request_id,
                                   FingerprintOf(request.spec).Add("create").Add(request.name)));
    if (claim.is_repeat()) return catalog_.Find(request.name);
    if (auto table = existing(); !absl::IsNotFound(table.status())) return table;

    ASSIGN_OR_RETURN(TablePtr table,
                     placement_->NewTable(request.name, request.spec, request.device,
                                          Table::Start::kInitialized));
    if (store_) store_->Adopt(*table);
    const stored::Create logged = {table->name(), table->history().device,
                                   stored::FromTableSpec(request.spec)};
    const absl::Status status =
        Install(claim, {&table, 1}, Catalog::Replace::kNothing, {{table.get(), logged}});
    if (absl::IsAlreadyExists(status)) return existing();  // another call was quicker
    RETURN_IF_ERROR(status);
    spdlog::info("created table {} on {}", Quoted(table->name()), table->device().name());
    return table;
  });
}

absl::StatusOr<TablePtr> Engine::AlterTable(const AlterTableRequest& request) {
  return Changing("alter_table", [&]() -> absl::StatusOr<TablePtr> {
    ASSIGN_OR_RETURN(RequestLedger::Claim claim,
                     ledger_.Begin(request.request_id, FingerprintOf(request)));
    ASSIGN_OR_RETURN(TablePtr table, catalog_.Find(request.name));
    if (claim.is_repeat()) return table;
    AlterChange alter(*table, request);
    RETURN_IF_ERROR(Commit(claim, alter, {&table, 1}));
    EvictDueRows(table, *placement_, store_.get()).IgnoreError();  // the sweeper tries again
    return table;
  });
}

absl::StatusOr<Reply> Engine::DropTable(std::string_view name, std::string_view request_id) {
  return Changing("drop_table", [&]() -> absl::StatusOr<Reply> {
    ASSIGN_OR_RETURN(RequestLedger::Claim claim,
                     ledger_.Begin(request_id, Fingerprint().Add("drop").Add(name)));
    if (claim.is_repeat()) return Reply{.repeated = true};
    const absl::MutexLock lock(&catalog_changes_);
    ASSIGN_OR_RETURN(const TablePtr table, catalog_.Find(name));
    SimpleChange remove({{table.get(), stored::Drop()}}, [&] { return catalog_.Remove(table); });
    RETURN_IF_ERROR(Commit(claim, remove, {&table, 1}));
    spdlog::info("dropped table {}", Quoted(name));
    return Reply{.device = table->device().name()};
  });
}

absl::StatusOr<Export> Engine::BeginExport(std::span<const std::string_view> names,
                                           TableCut::Content content) const {
  RETURN_IF_ERROR(CheckDistinct(names));
  ASSIGN_OR_RETURN(const std::vector<TablePtr> tables, catalog_.Find(names));
  ASSIGN_OR_RETURN(const Streams streams, placement_->Lease({}));
  return Export::Begin(tables, content, streams);
}

absl::StatusOr<ImportReply> Engine::Import(const ImportRequest& request) {
  std::vector<std::string_view> names;
  names.reserve(request.headers.size());
  for (const TableHeader& header : request.headers) names.push_back(header.name);
  RETURN_IF_ERROR(CheckDistinct(names));
  ASSIGN_OR_RETURN(RequestLedger::Claim claim,
                   ledger_.Begin(request.request_id, FingerprintOf(request.headers)));
  ImportReply reply = {.repeated = claim.is_repeat()};
  if (reply.repeated) {
    ASSIGN_OR_RETURN(const std::vector<TablePtr> tables, catalog_.Find(names));
    for (const TablePtr& table : tables) reply.tables.push_back({table});
    RETURN_IF_ERROR(WaitForLog());
    return reply;
  }
  RETURN_IF_ERROR(catalog_.CheckInstall(names, request.replace));

  std::vector<TableImport> imports;
  for (const TableHeader& header : request.headers) {
    auto import = TableImport::Begin(header, request.device, request.estimated, *placement_);
    RETURN_IF_ERROR(InTable(header.name, import.status()));
    imports.push_back(*std::move(import));
  }
  for (Pacer pacer = NewPacer();; pacer.Rest()) {
    ASSIGN_OR_RETURN(const std::optional<TableBlock> block, request.next_block());
    if (!block) break;
    if (block->table >= imports.size()) return Invalid("a block's table is not among the headers");
    RETURN_IF_ERROR(InTable(names[block->table], imports[block->table].Append(block->columns)));
  }
  std::vector<TablePtr> tables;
  for (size_t i = 0; i < imports.size(); ++i) {
    auto result = std::move(imports[i]).Finish();
    RETURN_IF_ERROR(InTable(names[i], result.status()));
    // An export may have caught the table between a lower max_rows and its evictions.
    RETURN_IF_ERROR(EvictDueRows(result->table, *placement_, nullptr));
    result->table->SetOrigin(request.origin_of ? request.origin_of(i)
                                               : Fingerprint().Add(request.request_id).value());
    if (request.replace == Catalog::Replace::kLoaded) result->table->MakeReadOnly();
    tables.push_back(reply.tables.emplace_back(*std::move(result)).table);
  }

  RETURN_IF_ERROR(InstallImported(claim, tables, request));
  for (const TablePtr& table : tables) {
    spdlog::info("loaded table {} version {}: {} rows of dim {}, {} on {}", Quoted(table->name()),
                 table->version(), table->size(), table->layout().dim,
                 ToString(table->layout().format), table->device().name());
  }
  return reply;
}

}  // namespace sparseops
