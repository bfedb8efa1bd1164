// Client::RestoreShard, which gives a shard that has lost its data its share of an export.
#include <algorithm>

#include "client/cpp/internal/encoding.h"
#include "client/cpp/internal/survey.h"
#include "client/cpp/internal/upload.h"
#include "common/checkpoint/table_reader.h"
#include "sparseops/client.h"

namespace sparseops::client {
namespace {

// Returns the settings that no alteration can change.
auto FixedSettings(const TableSpec& spec) {
  return std::tuple(spec.dim, spec.rows, spec.dtype, spec.init,
                    spec.optimizer ? spec.optimizer->name : "");
}

// Refuses an exported table that cannot be an earlier state of the live one.
absl::Status CheckFits(const v1::TableHeader& exported, std::optional<uint64_t> origin,
                       const TableInfo& live) {
  ASSIGN_OR_RETURN(const TableSpec spec, FromWire(exported.spec()));
  if (FixedSettings(spec) != FixedSettings(live.spec)) {
    return Invalid("it is not an export of table ", Quoted(live.name),
                   ": its dim, rows, dtype, init or kind of optimizer differs");
  }
  if (exported.step() > live.step) {
    return Invalid("it has table ", Quoted(live.name), " at step ", exported.step(),
                   ", but the other shards are only at ", live.step);
  }
  if (origin && *origin != live.share.origin) {
    return Invalid("it is an export of another table that was named ", Quoted(live.name),
                   "; import it with replace to put it on all shards");
  }
  return absl::OkStatus();
}

// Returns the tables that `shard` has lost. If there are `names`, it must have lost all of those.
absl::StatusOr<std::vector<const TableInfo*>> LostTables(const SurveyResult& found, int shard,
                                                         const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    RETURN_IF_ERROR(FindTable(found, name, Disagreement::kRows).status());
  }
  std::vector<const TableInfo*> lost;
  for (const auto& [name, shares] : found) {
    if (shares.DisagreementOf(shard) == Disagreement::kRows && !shares.reference().read_only) {
      lost.push_back(&shares.reference());
    } else if (!names.empty()) {
      return absl::FailedPreconditionError(
          Cat("shard ", shard, " has not lost table ", Quoted(name)));
    }
  }
  if (!lost.empty()) return lost;
  return absl::FailedPreconditionError(Cat("shard ", shard, " has lost no table"));
}

// Opens the export's copy of each table. It gets the live table's settings and step, so that the
// shard goes on training as the others do.
absl::StatusOr<std::vector<TableSource>> OpenExport(const std::filesystem::path& path,
                                                    std::span<const TableInfo* const> tables,
                                                    std::vector<Restored>& restored) {
  const std::string file = Quoted(path.native());
  ASSIGN_OR_RETURN(std::vector<TableReader> readers, TableReader::OpenAll(path));
  std::map<std::string, TableReader*> by_name;
  for (TableReader& reader : readers) by_name[reader.header().name()] = &reader;
  std::vector<TableSource> sources;
  restored.clear();
  for (const TableInfo* live : tables) {
    if (!by_name.contains(live->name)) {
      return absl::NotFoundError(
          Cat(file, " has no table ", Quoted(live->name), "; name the tables to restore from it"));
    }
    const auto reader = std::make_shared<TableReader>(std::move(*by_name[live->name]));
    v1::TableHeader header = reader->header();
    RETURN_IF_ERROR(Within(file, CheckFits(header, reader->origin(), *live)));
    restored.push_back({live->name, header.step(), live->step});
    header.clear_spec();
    ToWire(live->spec, *header.mutable_spec());
    header.set_step(live->step);
    sources.push_back({std::move(header), [reader] { return reader->Next(); }});
  }
  return sources;
}

}  // namespace

absl::StatusOr<std::vector<Restored>> Client::RestoreShard(int shard,
                                                           const std::filesystem::path& path,
                                                           const RestoreOptions& options) const {
  const std::string call = "restore";
  if (shard < 0 || shard >= cluster_->shards() || cluster_->shards() == 1) {
    return Invalid(call, ": there is no shard ", shard,
                   " beside others; connect with the addresses of all shards");
  }
  ASSIGN_OR_RETURN(const SurveyResult found,
                   Within(call, SurveyNow(*cluster_, *options_, options.tables,
                                          Tolerate(Disagreement::kSettings))));
  ASSIGN_OR_RETURN(const auto lost, Within(call, LostTables(found, shard, options.tables)));
  std::vector<Restored> restored;
  const auto open = [&](Transfer& /*transfer*/) {
    return Within(call, OpenExport(path, lost, restored));
  };
  if (options.dry_run) {
    RETURN_IF_ERROR(Within(call, OpenExport(path, lost, restored).status()));
    return restored;
  }

  Restoration restoration = {shard};
  for (const TableInfo* live : lost) {
    const int64_t confirmed = found.at(live->name).cached()->confirmed.get();
    restoration.identities.push_back(
        {live->share.origin, live->version, std::max(live->share.changes, confirmed)});
  }
  RETURN_IF_ERROR(Import({cluster_, options_}, call, open,
                         {.replace = true, .progress = options.progress}, &restoration)
                      .status());
  return restored;
}

}  // namespace sparseops::client
