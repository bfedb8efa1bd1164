// Asking all shards about tables, and finding out whether their shares belong together.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client/cpp/internal/cluster.h"
#include "client/cpp/internal/plan.h"
#include "client/cpp/internal/retries.h"
#include "sparseops/v1/service.pb.h"

namespace sparseops::client {

// What the shards hold of one table. At least one holds something.
class Shares {
 public:
  explicit Shares(int shards) : shares_(shards) {}
  void Add(int shard, v1::TableInfo share) { shares_[shard] = std::move(share); }

  // Null if the shard lacks the table.
  const v1::TableInfo* of(int shard) const { return shares_[shard] ? &*shares_[shard] : nullptr; }
  // The share that the others are compared with: of the origin that most have, and the furthest on.
  const v1::TableInfo& reference() const { return *shares_[reference_]; }
  int reference_shard() const { return reference_; }

  // Call it once all shares are in. `earlier` is what was known of the table before the shards
  // were asked. What they have confirmed since may be newer than their neighbours' answers, so it
  // counts only if `suspicious`.
  absl::Status Compare(const KnownTable* earlier, bool suspicious);

  Disagreement disagreement() const { return known_->disagreement; }
  Disagreement DisagreementOf(int shard) const;
  // Names the shards that disagree, and says what to do. Empty if none does.
  std::string Explain() const;

  // Whether it only lacks shares that can be made afresh, since it is as it was created.
  bool IsHalfCreated() const;

  absl::StatusOr<TableInfo> Total() const;
  // For the calls that follow.
  const std::shared_ptr<const KnownTable>& known() const { return known_; }

 private:
  std::string Explain(int shard) const;

  std::vector<std::optional<v1::TableInfo>> shares_;
  int reference_ = 0;
  int64_t required_changes_ = 0;
  std::shared_ptr<const KnownTable> known_;
};

using Findings = std::map<std::string, Shares>;  // by name

// Shards disagree for a moment whenever a table is created, replaced, altered or dropped. So a
// survey asks again, for a second or for as long as an import is being committed, while it finds a
// table that is not `settled`. It leaves what it finds in Cluster::tables.
class Survey {
 public:
  using Settled = std::function<bool(const Shares&)>;
  static Settled Within(Disagreement allowed) {
    return [allowed](const Shares& shares) { return shares.disagreement() <= allowed; };
  }

  // Without `names`, of all tables. Those that no shard has are left out of the findings.
  template <typename T>
  static Plan<T> Of(const Cluster& cluster, const std::vector<std::string>& names, Settled settled,
                    std::function<Plan<T>(const absl::StatusOr<Findings>&)> then) {
    return Ask<T>(std::shared_ptr<Survey>(new Survey(cluster, names, std::move(settled))),
                  std::move(then));
  }

  // The same on this thread.
  static absl::StatusOr<Findings> Now(const Cluster& cluster, const ClientOptions& options,
                                      const std::vector<std::string>& names, Settled settled);

 private:
  Survey(const Cluster& cluster, const std::vector<std::string>& names, Settled settled);

  template <typename T>
  static Plan<T> Ask(const std::shared_ptr<Survey>& survey,
                     std::function<Plan<T>(const absl::StatusOr<Findings>&)> then) {
    return {survey->round_, [survey, then](const Replies& replies) {
              const std::optional<absl::StatusOr<Findings>> result = survey->Hear(replies);
              return result ? then(*result) : Ask<T>(survey, then);
            }};
  }

  // Nothing if the shards are to be asked again.
  std::optional<absl::StatusOr<Findings>> Hear(const Replies& replies);
  absl::StatusOr<Findings> Read(const Replies& replies, bool& importing) const;

  const Cluster& cluster_;
  const std::set<std::string> names_;
  const Settled settled_;
  Round round_;
  KnownTables::Map earlier_;
  int rounds_ = 0;
  std::optional<Findings> last_;
  Clock::time_point give_up_;
};

// The table, unless there is none, or its shards disagree by more than is `allowed`.
absl::StatusOr<const Shares*> Find(const Findings& findings, const std::string& name,
                                   Disagreement allowed);

}  // namespace sparseops::client
