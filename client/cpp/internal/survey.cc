#include "client/cpp/internal/survey.h"

#include <algorithm>
#include <set>

#include "client/cpp/internal/driver.h"
#include "client/cpp/internal/encoding.h"
#include "client/cpp/internal/fan_out.h"
#include "client/cpp/internal/process.h"
#include "client/cpp/internal/retries.h"
#include "common/sharding/whole_table.h"

namespace sparseops::client {
namespace {

constexpr std::chrono::seconds kTimeToSettle(1);
// With more names than this a survey asks for all tables, to keep its request small.
constexpr size_t kMaxNames = 1024;

// The state of one survey. Its plan keeps it alive.
class Surveyor : public std::enable_shared_from_this<Surveyor> {
 public:
  Surveyor(const Cluster& cluster, const std::vector<std::string>& names, Settled settled)
      : cluster_(cluster),
        names_(names.begin(), names.end()),
        settled_(std::move(settled)),
        earlier_(cluster.tables().Copy(names)) {
    api::ListTablesRequest request = {.missing_ok = true};
    if (names_.size() <= kMaxNames) request.names.assign(names_.begin(), names_.end());
    round_ = ToEveryShard(cluster, Rpc::kListTables, EncodeAs<v1::ListTablesRequest>(request));
  }

  Plan<SurveyResult> Send() {
    return {round_,
            [self = shared_from_this()](const Replies& replies) { return self->Finish(replies); }};
  }

 private:
  absl::StatusOr<SurveyResult> Read(const Replies& replies, bool& importing) const {
    RETURN_IF_ERROR(CheckAnswered(replies));
    SurveyResult found;
    for (int shard = 0; shard < cluster_.shards(); ++shard) {
      ASSIGN_OR_RETURN(api::ListTablesReply reply, DecodeAs<v1::ListTablesReply>(*replies[shard]));
      importing |= reply.importing;
      for (TableInfo& share : reply.tables) {
        if (!names_.empty() && !names_.contains(share.name)) continue;
        TableShares& shares = found.try_emplace(share.name, cluster_.shards()).first->second;
        shares.Add(shard, std::move(share));
      }
    }
    for (auto& [name, shares] : found) {
      const auto earlier = earlier_.find(name);
      // A false alarm in the first round only costs a second one, which has the first to go by.
      RETURN_IF_ERROR(shares.Compare(earlier != earlier_.end() ? earlier->second.get() : nullptr,
                                     /*trust_confirmed=*/rounds_ == 0));
    }
    return found;
  }

  Plan<SurveyResult> Finish(const Replies& replies) {
    bool importing = false;
    absl::StatusOr<SurveyResult> found = Read(replies, importing);
    // If time runs out while the shards disagree, the disagreement is the more useful answer.
    const bool timed_out = absl::IsDeadlineExceeded(found.status()) && rounds_ > 1;
    if (timed_out) found = last_;
    RETURN_IF_ERROR(found.status());

    const Clock::time_point now = Clock::now();
    if (rounds_++ == 0 || importing) give_up_ = now + kTimeToSettle;
    const auto is_settled = [&](const auto& entry) { return settled_(entry.second); };
    const bool done = timed_out || now > give_up_ || std::ranges::all_of(*found, is_settled);
    for (const auto& [name, shares] : *found) {
      earlier_[name] = shares.cached();
      if (done && cluster_.shards() > 1) cluster_.tables().Put(name, shares.cached());
    }
    if (done) return found;
    last_ = *std::move(found);
    using std::chrono::milliseconds;
    round_.delay = std::clamp(2 * round_.delay, milliseconds(1), milliseconds(100));
    return Send();
  }

  const Cluster& cluster_;
  const std::set<std::string> names_;
  const Settled settled_;
  Round round_;
  TableCache::Map earlier_;  // what was known before the current round
  int rounds_ = 0;           // that have been answered
  SurveyResult last_;
  Clock::time_point give_up_;
};

}  // namespace

absl::Status TableShares::Compare(const CachedTable* earlier, bool trust_confirmed) {
  std::map<uint64_t, int> votes;  // by origin
  for (const auto& info : shares_) {
    if (info) ++votes[info->share.origin];
  }
  // In a tie, the origin that this client has been using is more likely to be the right one.
  const auto rank = [&](const std::optional<TableInfo>& info) {
    if (!info) return std::tuple(0, false, int64_t{0}, int64_t{0});
    const uint64_t origin = info->share.origin;
    return std::tuple(votes[origin], earlier != nullptr && earlier->origin == origin, info->version,
                      info->share.changes);
  };
  reference_ = static_cast<int>(std::ranges::max_element(shares_, {}, rank) - shares_.begin());

  const auto table = std::make_shared<CachedTable>();
  table->spec = reference().spec;
  ASSIGN_OR_RETURN(table->defaults, ParseDefaults(table->spec.defaults));
  table->last_answered.Raise(Clock::now().time_since_epoch().count());
  table->origin = reference().share.origin;
  if (earlier != nullptr && earlier->origin == table->origin) {
    required_changes_ = earlier->confirmed.get();
  }
  table->confirmed.Raise(required_changes_);
  int64_t fewest_changes = INT64_MAX;
  for (const auto& info : shares_) {
    table->tags.push_back(info ? info->share.tag : 0);
    const bool belongs = info && info->share.origin == table->origin;
    if (belongs) table->confirmed.Raise(info->share.confirmed);
    fewest_changes = std::min(fewest_changes, belongs ? info->share.changes : 0);
  }
  if (trust_confirmed) required_changes_ = table->confirmed.get();
  table->confirmed.Raise(fewest_changes);
  for (int shard = 0; shard < std::ssize(shares_); ++shard) {
    table->disagreement = std::max(table->disagreement, DisagreementOf(shard));
  }
  cached_ = table;
  return absl::OkStatus();
}

Disagreement TableShares::DisagreementOf(int shard) const {
  if (shares_.size() == 1) return Disagreement::kNone;
  const TableInfo* info = of(shard);
  if (info == nullptr || info->read_only != reference().read_only) return Disagreement::kRows;
  if (info->share.origin != reference().share.origin) {
    return info->read_only ? Disagreement::kFiles : Disagreement::kRows;
  }
  if (info->read_only) return Disagreement::kNone;
  const TableSpec& wanted = reference().spec;
  if (info->share.changes < required_changes_ || info->spec.dim != wanted.dim ||
      info->spec.rows.value_or(0) != wanted.rows.value_or(0)) {
    return Disagreement::kRows;
  }
  return info->spec == wanted ? Disagreement::kNone : Disagreement::kSettings;
}

std::string TableShares::Explain(int shard) const {
  const TableInfo* info = of(shard);
  const std::string name = Cat("shard ", Shard{shard, std::ssize(shares_)});
  if (info == nullptr) return Cat(name, " lacks it");
  if (DisagreementOf(shard) == Disagreement::kSettings) {
    return Cat(name, " has other settings than shard ", reference_);
  }
  if (info->share.origin == reference().share.origin && info->share.changes < required_changes_) {
    return Cat(name, " has only ", info->share.changes, " of the ", required_changes_,
               " changes that it had acknowledged");
  }
  return Cat(name, " holds another table of that name than shard ", reference_);
}

std::string TableShares::Explain() const {
  constexpr int kMaxNamed = 8;
  if (disagreement() == Disagreement::kNone) return "";
  std::string text;
  int first = -1;
  for (int shard = 0, named = 0; shard < std::ssize(shares_) && named < kMaxNamed; ++shard) {
    if (DisagreementOf(shard) != disagreement()) continue;
    text += Cat(named++ == 0 ? "" : ", and ", Explain(shard));
    if (first < 0) first = shard;
  }
  if (reference().read_only) return Cat(text, "; load the same file on every shard");
  if (disagreement() == Disagreement::kSettings) return Cat(text, "; alter the table again");
  if (IsAsCreated()) return Cat(text, "; create it again with exist_ok, or drop it");
  return Cat(text,
             "; start that shard on its own data directory, or restore it from an export "
             "with `sparseops restore FILE --shard ",
             first, "`, or replace or drop the table");
}

bool TableShares::IsAsCreated() const {
  const auto is_unchanged = [&](const std::optional<TableInfo>& info) {
    return !info || (info->share.changes == 0 && info->share.origin == reference().share.origin);
  };
  return required_changes_ == 0 && std::ranges::all_of(shares_, is_unchanged);
}

TableInfo TableShares::Total() const {
  TableInfo total = reference();
  for (const auto& info : shares_) {
    if (!info || &*info == &reference()) continue;
    sharding::AddShare(total, *info);
    total.lag = std::max(total.lag, reference().share.changes - info->share.changes);
  }
  total.disagreement = Explain();
  return total;
}

Plan<SurveyResult> Survey(const Cluster& cluster, const std::vector<std::string>& names,
                          Settled settled) {
  return std::make_shared<Surveyor>(cluster, names, std::move(settled))->Send();
}

absl::StatusOr<SurveyResult> SurveyNow(const Cluster& cluster, const ClientOptions& options,
                                       const std::vector<std::string>& names, Settled settled) {
  RETURN_IF_ERROR(CheckNotForked());
  RETURN_IF_ERROR(CheckTimeouts(options));
  Plan<SurveyResult> plan = Survey(cluster, names, std::move(settled));
  RunOnThisThread(cluster, options, plan);
  return std::move(plan).result();
}

Plan<CachedTables> SurveyTables(const Cluster& cluster, std::span<const Feature> features,
                                Disagreement settled, Disagreement allowed) {
  std::vector<std::string> names;
  for (const Feature& feature : features) names.push_back(feature.table);
  const auto select = [names, allowed](const SurveyResult& found) -> absl::StatusOr<CachedTables> {
    CachedTables tables;
    for (const std::string& name : names) {
      ASSIGN_OR_RETURN(const TableShares* shares, FindTable(found, name, allowed));
      tables.push_back(shares->cached());
    }
    return tables;
  };
  return Survey(cluster, names, Tolerate(settled)).AndThen<CachedTables>(select);
}

absl::StatusOr<const TableShares*> FindTable(const SurveyResult& found, const std::string& name,
                                             Disagreement allowed) {
  const auto entry = found.find(name);
  if (entry == found.end()) return absl::NotFoundError(Cat("there is no table ", Quoted(name)));
  if (entry->second.disagreement() <= allowed) return &entry->second;
  return absl::FailedPreconditionError(
      Cat("the shards of table ", Quoted(name), " disagree: ", entry->second.Explain()));
}

}  // namespace sparseops::client
