// The engine's exports and imports.
#include <spdlog/spdlog.h>

#include <set>

#include "absl/cleanup/cleanup.h"
#include "server/engine/catalog_change.h"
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

absl::Status CheckCommit(const api::ImportCommit& commit, size_t tables) {
  if (commit.tables.size() != tables) {
    return Invalid("there are ", commit.tables.size(), " identities for ", tables, " tables");
  }
  for (const auto& [origin, version, changes] : commit.tables) {
    if (std::min(version, changes) < 0 || std::max(version, changes) > kMaxImportedCount) {
      return Invalid("a version or a count of changes is not in [0, ", kMaxImportedCount, "]");
    }
  }
  return absl::OkStatus();
}

// Returns which of the existing tables an import takes the place of.
Catalog::Replace ReplaceOf(const api::ImportRequest& request) {
  if (request.preload) return Catalog::Replace::kPreloaded;
  return request.replace ? Catalog::Replace::kSameNames : Catalog::Replace::kNothing;
}

// Tells the client that the import is prepared, and waits for it to say how to commit.
absl::StatusOr<api::ImportCommit> AwaitCommit(const Catalog& catalog,
                                              const api::ImportRequest& request) {
  std::vector<int64_t> versions;
  for (const api::TableHeader& header : request.headers) {
    const TablePtr old = catalog.FindOrNull(header.name);
    versions.push_back(old ? old->version() : 0);
  }
  ASSIGN_OR_RETURN(api::ImportCommit commit, request.await_commit(versions));
  if (commit.tables.empty()) {
    commit.tables.assign(versions.size(), {Fingerprint().Add(request.request_id).value()});
  }
  RETURN_IF_ERROR(CheckCommit(commit, versions.size()));
  return commit;
}

// Puts the import's tables in place. They come in `unused`, where it leaves the tables whose files
// are to be removed: its own after a failure, and otherwise those that it has replaced.
absl::Status CommitImport(Database& database, RequestLedger::Claim& claim,
                          std::vector<TablePtr>& unused, const api::ImportRequest& request) {
  using Role = api::ImportCommit::Role;
  ASSIGN_OR_RETURN(const api::ImportCommit commit, AwaitCommit(database.catalog(), request));

  absl::ReleasableMutexLock lock(&database.catalog().change_mutex());
  std::vector<TablePtr> installed;
  std::vector<TablePtr> overtaken;
  std::vector<TablePtr> replaced;
  Change::Actions actions;
  for (size_t i = 0; i < unused.size(); ++i) {
    const TablePtr& table = unused[i];
    const auto [origin, version, changes] = commit.tables[i];
    const TablePtr old = database.catalog().FindOrNull(table->name());
    const int64_t old_version = old ? old->version() : 0;
    table->SetOrigin(origin);
    table->SetVersion(commit.role == Role::kLead ? std::max(version, old_version + 1) : version);
    table->progress().applied.Raise(changes);
    table->progress().durable.Raise(changes);
    table->history().imported = true;
    // The leading shard has ordered this import before another one, which reached this shard first.
    if (commit.role == Role::kFollow && old_version > version) {
      overtaken.push_back(table);
      continue;
    }
    installed.push_back(table);
    if (old) replaced.push_back(old);
    if (table->history().file == 0) continue;
    actions.emplace_back(table.get(),
                         stored::Import{table->history().file, table->name(),
                                        old ? old->history().id : 0, table->version(), origin});
  }
  RETURN_IF_ERROR(
      InstallNewTables(database, claim, installed, ReplaceOf(request), std::move(actions)));
  lock.Release();
  for (const TablePtr& table : installed) {
    spdlog::info("loaded table {} version {}: {} rows of dim {}, {} on {}", Quoted(table->name()),
                 table->version(), table->size(), table->layout().dim,
                 ToString(table->layout().format), table->device().name());
  }

  unused = std::move(overtaken);
  if (request.preload) return absl::OkStatus();
  RETURN_IF_ERROR(database.WaitUntilDurable());
  unused.insert(unused.end(), replaced.begin(), replaced.end());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Export> Engine::BeginExport(std::span<const std::string_view> names,
                                           TableCut::Content content) const {
  RETURN_IF_ERROR(CheckDistinct(names));
  ASSIGN_OR_RETURN(const std::vector<TablePtr> tables, database_->catalog().Find(names));
  ASSIGN_OR_RETURN(const Streams streams, placement().Lease({}));
  Export cut(tables, content, streams);
  if (!std::ranges::equal(names, cut.headers(), {}, {}, &api::TableHeader::name)) {
    return absl::UnavailableError("a table was renamed just as its export began");
  }
  if (cut.read_only() || database_->store() == nullptr) return cut;
  // An export must not hold a change that a power loss or a restart would take back.
  RETURN_IF_ERROR(database_->WaitUntilDurable());
  RETURN_IF_ERROR(database_->store()->log().health());
  return cut;
}

absl::Status Engine::ExportTables(const api::ExportRequest& request) const {
  const std::vector<std::string_view> names(request.tables.begin(), request.tables.end());
  ASSIGN_OR_RETURN(Export cut,
                   BeginExport(names, request.keys_only ? TableCut::Content::kKeys
                                                        : TableCut::Content::kEverything));
  RETURN_IF_ERROR(request.on_start({cut.headers(), cut.origins(), cut.read_only()}));
  for (Pacer pacer = NewPacer();; pacer.Rest()) {
    ASSIGN_OR_RETURN(std::optional<api::TableBlock> block, cut.Next());
    if (!block) return absl::OkStatus();
    RETURN_IF_ERROR(request.on_block(*std::move(block)));
  }
}

absl::StatusOr<api::ImportReply> Engine::ImportTables(const api::ImportRequest& request) {
  std::vector<std::string_view> names;
  names.reserve(request.headers.size());
  for (const api::TableHeader& header : request.headers) names.push_back(header.name);
  RETURN_IF_ERROR(CheckDistinct(names));
  ASSIGN_OR_RETURN(RequestLedger::Claim claim, database_->ledger().Begin(request.request_id));

  // If the id has been used, no tables are built. The blocks are only hashed, to compare them with
  // those of the earlier import.
  std::vector<TableImport> imports;
  if (!claim.is_used())
    RETURN_IF_ERROR(database_->catalog().CheckInstall(names, ReplaceOf(request)));
  for (size_t i = 0; i < names.size() && !claim.is_used(); ++i) {
    auto import =
        TableImport::Begin(request.headers[i], request.device, request.estimated, placement());
    RETURN_IF_ERROR(InTable(names[i], import.status()));
    imports.push_back(*std::move(import));
  }
  ImportFingerprint fingerprint(request.headers);
  Pacer pacer = NewPacer();
  for (;; pacer.Rest()) {
    ASSIGN_OR_RETURN(const std::optional<api::TableBlock> block, request.next_block());
    if (!block) break;
    if (block->table >= names.size()) return Invalid("a block's table is not among the headers");
    if (!claim.is_used()) {
      RETURN_IF_ERROR(InTable(names[block->table], imports[block->table].Append(block->columns)));
    }
    if (claim.has_id()) fingerprint.Add(*block);
  }

  api::ImportReply reply;
  ASSIGN_OR_RETURN(
      reply.repeated,
      claim.IsRepeat(fingerprint.Finish(), TargetsByName(database_->catalog(), names, INT64_MAX)));
  if (reply.repeated) {
    ASSIGN_OR_RETURN(const std::vector<TablePtr> tables, database_->catalog().Find(names));
    RETURN_IF_ERROR(AwaitCommit(database_->catalog(), request).status());
    RETURN_IF_ERROR(database_->WaitUntilDurable());
    for (const TablePtr& table : tables) reply.tables.push_back({InfoOf(*table)});
    return reply;
  }

  std::vector<TableImport::Result> results;
  std::vector<TablePtr> unused;
  const absl::Cleanup discard = [&] {
    for (size_t i = 0; i < unused.size() && database_->store(); ++i)
      database_->store()->Discard(*unused[i]);
  };
  for (size_t i = 0; i < imports.size(); ++i) {
    auto result = std::move(imports[i]).Finish();
    RETURN_IF_ERROR(InTable(names[i], result.status()));
    // The source may have been exported after its max_rows was lowered, but before the evictions.
    RETURN_IF_ERROR(EvictDueRows(result->table, placement(), nullptr));
    if (request.preload) result->table->MakeReadOnly();
    unused.push_back(results.emplace_back(*std::move(result)).table);
  }
  // An import is too large for the log, which only names its files.
  if (database_->store() && !request.preload) {
    RETURN_IF_ERROR(database_->store()->Save(unused, [&] {
      pacer.Rest();
      request.still_working();
      return absl::OkStatus();
    }));
  }
  ++prepared_imports_;
  const absl::Cleanup done = [this] { --prepared_imports_; };
  RETURN_IF_ERROR(CommitImport(*database_, claim, unused, request));
  for (const auto& [table, max_error, rms_error] : results) {
    reply.tables.push_back({InfoOf(*table), max_error, rms_error});
  }
  return reply;
}

}  // namespace sparseops
