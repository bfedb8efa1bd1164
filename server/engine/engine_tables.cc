// The engine's calls on whole tables.
#include <spdlog/spdlog.h>

#include <set>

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

absl::StatusOr<TableSpec> Altered(TableSpec spec, const AlterTableRequest& request) {
  for (const std::string_view field : request.fields) {
    if (field == "max_rows") {
      spec.retention.max_rows = request.retention.max_rows;
    } else if (field == "ttl") {
      spec.retention.ttl = request.retention.ttl;
    } else if (field == "admit_after") {
      spec.retention.admit_after = request.retention.admit_after;
    } else if (field != "optimizer") {
      return Invalid(Quoted(field),
                     " cannot be altered; optimizer, max_rows, ttl, admit_after can");
    } else if (spec.optimizer && request.optimizer &&
               &spec.optimizer->def() == &request.optimizer->def()) {
      spec.optimizer = request.optimizer;
    } else {
      return Invalid("the optimizer is ", spec.optimizer ? spec.optimizer->def().name : "none",
                     " and only its settings can change; for another kind, export the table and "
                     "import it with that optimizer");
    }
  }
  return spec;
}

}  // namespace

absl::StatusOr<TablePtr> Engine::CreateTable(const CreateTableRequest& request) {
  const auto existing = [&]() -> absl::StatusOr<TablePtr> {
    ASSIGN_OR_RETURN(TablePtr table, catalog_.Find(request.name));
    if (!request.exist_ok) return TableExistsError(request.name);
    if (*table->spec() == request.spec) return table;
    return absl::AlreadyExistsError(
        Cat(TableExistsError(request.name).message(), ", with other settings"));
  };
  return Named("create_table", [&]() -> absl::StatusOr<TablePtr> {
    ASSIGN_OR_RETURN(RequestLedger::Claim claim,
                     ledger_.Begin(request.request_id,
                                   FingerprintOf(request.spec).Add("create").Add(request.name)));
    if (claim.is_repeat()) return catalog_.Find(request.name);
    if (auto table = existing(); !absl::IsNotFound(table.status())) return table;

    ASSIGN_OR_RETURN(TablePtr table,
                     placement_->NewTable(request.name, request.spec, request.device,
                                          Table::Start::kInitialized));
    SimpleChange add([&] { return catalog_.Install({&table, 1}, Catalog::Replace::kNothing); });
    const absl::Status status = Commit(claim, add, {});
    if (absl::IsAlreadyExists(status)) return existing();  // another call was quicker
    RETURN_IF_ERROR(status);
    spdlog::info("created table {} on {}", Quoted(table->name()), table->device().name());
    return table;
  });
}

absl::StatusOr<TablePtr> Engine::AlterTable(const AlterTableRequest& request) {
  return Named("alter_table", [&]() -> absl::StatusOr<TablePtr> {
    ASSIGN_OR_RETURN(RequestLedger::Claim claim,
                     ledger_.Begin(request.request_id, FingerprintOf(request)));
    ASSIGN_OR_RETURN(TablePtr table, catalog_.Find(request.name));
    if (claim.is_repeat()) return table;
    // It is done in Reserve, where lookups do not wait for it.
    SimpleChange alter(nullptr, [&]() -> absl::Status {
      ASSIGN_OR_RETURN(TableSpec spec, Altered(*table->spec(), request));
      return table->Alter(std::move(spec));
    });
    RETURN_IF_ERROR(Commit(claim, alter, {&table, 1}));
    RETURN_IF_ERROR(EvictDueRows(table, *placement_));
    return table;
  });
}

absl::StatusOr<Reply> Engine::DropTable(std::string_view name, std::string_view request_id) {
  return Named("drop_table", [&]() -> absl::StatusOr<Reply> {
    ASSIGN_OR_RETURN(RequestLedger::Claim claim,
                     ledger_.Begin(request_id, Fingerprint().Add("drop").Add(name)));
    if (claim.is_repeat()) return Reply{.repeated = true};
    ASSIGN_OR_RETURN(const TablePtr table, catalog_.Find(name));
    SimpleChange remove([&] { return catalog_.Remove(table); });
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
    return reply;
  }
  RETURN_IF_ERROR(catalog_.CheckInstall(names, request.replace));

  std::vector<TableImport> imports;
  for (const TableHeader& header : request.headers) {
    auto import = TableImport::Begin(header, request.device, *placement_);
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
    RETURN_IF_ERROR(EvictDueRows(result->table, *placement_));
    if (request.replace == Catalog::Replace::kLoaded) result->table->MakeReadOnly();
    tables.push_back(reply.tables.emplace_back(*std::move(result)).table);
  }

  SimpleChange install([&] { return catalog_.Install(tables, request.replace); });
  RETURN_IF_ERROR(Commit(claim, install, {}));
  for (const TablePtr& table : tables) {
    spdlog::info("loaded table {} version {}: {} rows of dim {}, {} on {}", Quoted(table->name()),
                 table->version(), table->size(), table->layout().dim,
                 ToString(table->layout().format), table->device().name());
  }
  return reply;
}

}  // namespace sparseops
