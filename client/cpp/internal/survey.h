// A survey asks all shards about some tables, and finds out whether their shares belong together.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/cpp/internal/cluster.h"
#include "client/cpp/internal/plan.h"

namespace sparseops::client {

// What each shard holds of one table; at least one of them holds a share. It is a plain value. Add
// the shares and call Compare before anything else.
class TableShares {
 public:
  explicit TableShares(int shards) : shares_(shards) {}
  void Add(int shard, TableInfo share) { shares_[shard] = std::move(share); }

  // `earlier` is what was known of the table before the shards were asked, or null. A shard that
  // answered late may have confirmed changes that came after its neighbours' answers. So the
  // shards' own confirmations are held against the others only if `trust_confirmed`.
  absl::Status Compare(const CachedTable* earlier, bool trust_confirmed);

  // Returns null if the shard lacks the table.
  const TableInfo* of(int shard) const { return shares_[shard] ? &*shares_[shard] : nullptr; }

  // The share that the others are compared with. It has the origin that most shards have, and among
  // those it is the furthest ahead.
  const TableInfo& reference() const { return *shares_[reference_]; }
  int reference_shard() const { return reference_; }

  Disagreement disagreement() const { return cached_->disagreement; }
  Disagreement DisagreementOf(int shard) const;
  // Names the shards that disagree, and says what to do about it. It is empty if none does.
  std::string Explain() const;

  // Whether the table has had no change since it was created, so that any missing share can simply
  // be created too.
  bool IsAsCreated() const;

  TableInfo Total() const;
  const std::shared_ptr<const CachedTable>& cached() const { return cached_; }

 private:
  std::string Explain(int shard) const;

  std::vector<std::optional<TableInfo>> shares_;
  int reference_ = 0;
  int64_t required_changes_ = 0;  // a share with fewer has lost some
  std::shared_ptr<const CachedTable> cached_;
};

// The tables that at least one shard has, by name.
using SurveyResult = std::map<std::string, TableShares>;

// Says whether a survey may stop with a table in this state.
using Settled = std::function<bool(const TableShares&)>;

inline Settled Tolerate(Disagreement allowed) {
  return [allowed](const TableShares& shares) { return shares.disagreement() <= allowed; };
}

// Surveys the named tables, or without names all, and puts them in the cluster's cache.
//
// Shards disagree for a moment whenever a table is created, replaced, altered or dropped. So while
// some table is not `settled`, it asks again, for a second or for as long as an import is being
// committed.
Plan<SurveyResult> Survey(const Cluster& cluster, const std::vector<std::string>& names,
                          Settled settled);

// Carries out a survey on this thread.
absl::StatusOr<SurveyResult> SurveyNow(const Cluster& cluster, const ClientOptions& options,
                                       const std::vector<std::string>& names, Settled settled);

// Surveys the features' tables. It waits for a disagreement above `settled` to pass, and fails if
// one above `allowed` remains.
Plan<CachedTables> SurveyTables(const Cluster& cluster, std::span<const Feature> features,
                                Disagreement settled, Disagreement allowed);

// Returns the table, unless there is none or its shards disagree by more than is `allowed`.
absl::StatusOr<const TableShares*> FindTable(const SurveyResult& found, const std::string& name,
                                             Disagreement allowed);

}  // namespace sparseops::client
