// Creates, alters, renames and drops a table on all its shards. Wherever two clients could race,
// one shard goes first and so decides between them.
#include "client/cpp/internal/fan_out.h"
#include "client/cpp/internal/scatter.h"
#include "client/cpp/internal/sharded.h"

namespace sparseops::client::sharded {
namespace {

// How often a renaming starts again because another client changed one of its tables first.
constexpr int kMaxRenameRestarts = 16;

// Creates the table on `leader`, and then the leader's table on all shards. That may be the table
// of another client, which created or imported the same name first.
Plan<TableInfo> CreateFrom(const Cluster& cluster, int leader, api::CreateTableRequest request) {
  request.origin = NewOrigin();
  Round first = {Rpc::kCreateTable, {{leader, EncodeAs<v1::CreateTableRequest>(request)}}};
  return {std::move(first), [&cluster, request](const Replies& replies) mutable -> Plan<TableInfo> {
            RETURN_IF_ERROR(replies[0].status());
            ASSIGN_OR_RETURN(const TableInfo winner, DecodeAs<v1::TableInfo>(*replies[0]));
            // New shares are empty, so they would not fit a table that has had changes.
            if (winner.share.changes > 0) return GetTable(cluster, request.name);
            request.origin = winner.share.origin;
            request.spec = winner.spec;  // it may have defaults that this call leaves out
            request.exist_ok = true;
            return {
                ToEveryShard(cluster, Rpc::kCreateTable, EncodeAs<v1::CreateTableRequest>(request)),
                MergeInfo};
          }};
}

// Returns a request for each shard that has yet to rename the table.
absl::StatusOr<std::vector<ShardRequest>> RenameRequests(const SurveyResult& found, int shards,
                                                         api::RenameTableRequest request) {
  std::vector<ShardRequest> requests;
  const auto add = [&](int shard, uint64_t tag, uint64_t tag_of_new_name) {
    request.tags = {tag, tag_of_new_name};
    requests.push_back({shard, EncodeAs<v1::RenameTableRequest>(request)});
  };
  const auto from = found.find(request.name);
  const auto to = found.find(request.new_name);
  if (from == found.end()) {
    add(0, 0, 0);  // only a server can tell a missing table from a repeat of this renaming
    return requests;
  }
  const TableShares& shares = from->second;
  for (int shard = 0; shard < shards; ++shard) {
    const TableInfo* taken = to == found.end() ? nullptr : to->second.of(shard);
    const bool is_renamed = shares.of(shard) == nullptr && taken != nullptr &&
                            taken->share.origin == shares.reference().share.origin;
    if (is_renamed) continue;
    if (shares.DisagreementOf(shard) > Disagreement::kFiles) {
      return FindTable(found, request.name, Disagreement::kFiles).status();
    }
    if (taken != nullptr && !request.replace && request.name != request.new_name) {
      return absl::AlreadyExistsError(Cat("there is already a table ", Quoted(taken->name)));
    }
    add(shard, shares.of(shard)->share.tag, taken != nullptr ? taken->share.tag : 0);
  }
  return requests;
}

// One shard goes first, so that a refusal changes nothing. This also completes a renaming that has
// reached only some of the shards.
Plan<Change> TryRename(const Cluster& cluster, const api::RenameTableRequest& request,
                       int restarts) {
  const auto send_first = [&cluster, request, restarts](const SurveyResult& found) -> Plan<Change> {
    ASSIGN_OR_RETURN(const std::vector<ShardRequest> requests,
                     Within("rename_table", RenameRequests(found, cluster.shards(), request)));
    const std::vector<ShardRequest> rest(requests.begin() + 1, requests.end());
    const auto send_rest = [&cluster, request, restarts,
                            rest](const Replies& first) -> Plan<Change> {
      if (absl::IsFailedPrecondition(first[0].status()) && restarts < kMaxRenameRestarts) {
        return TryRename(cluster, request, restarts + 1);
      }
      RETURN_IF_ERROR(first[0].status());
      // The first reply also stands for the shards that had already renamed the table.
      const auto merge =
          [rest, all = Replies(cluster.shards(), first[0])](const Replies& replies) mutable {
            for (size_t i = 0; i < rest.size(); ++i) all[rest[i].shard] = replies[i];
            return MergeChange(all);
          };
      return {{Rpc::kRenameTable, rest}, merge};
    };
    return {{Rpc::kRenameTable, {requests[0]}}, send_rest};
  };
  return Survey(cluster, {request.name, request.new_name}, Tolerate(Disagreement::kFiles))
      .AndThen<Change>(send_first);
}

}  // namespace

Plan<TableInfo> Apply(const PlanContext& context, const api::CreateTableRequest& request) {
  const Cluster& cluster = context.cluster;
  const auto is_usable = [](const TableShares& shares) {
    return shares.disagreement() <= Disagreement::kFiles || shares.IsAsCreated();
  };
  const auto create = [&cluster, request, is_usable](const SurveyResult& found) -> Plan<TableInfo> {
    if (found.empty()) return CreateFrom(cluster, 0, request);
    const TableShares& shares = found.begin()->second;
    if (is_usable(shares)) return CreateFrom(cluster, shares.reference_shard(), request);
    return Within("create_table", FindTable(found, request.name, Disagreement::kNone).status());
  };
  return Survey(cluster, {request.name}, is_usable).AndThen<TableInfo>(create);
}

Plan<TableInfo> Apply(const PlanContext& context, const api::AlterTableRequest& request) {
  const auto check = [](const CachedTables& /*tables*/) { return absl::OkStatus(); };
  const auto make_request = [own = request](const ScatterTarget& to) mutable {
    own.expected = to.ExpectationFor(0);
    return EncodeAs<v1::AlterTableRequest>(own);
  };
  return Scatter(context, {Rpc::kAlterTable, {{request.name}}, check, make_request})
      .AndThen<TableInfo>(
          [&cluster = context.cluster, name = request.name](const Replies& replies) {
            return replies.empty() ? GetTable(cluster, name) : Plan<TableInfo>(MergeInfo(replies));
          });
}

Plan<Change> Apply(const PlanContext& context, const api::RenameTableRequest& request) {
  return TryRename(context.cluster, request, 0);
}

Plan<Change> Apply(const PlanContext& context, const api::DropTableRequest& request) {
  const auto merge = [](Replies replies) {
    // A creation that failed half-way has left the table on only some of the shards.
    const auto dropped = std::ranges::find_if(replies, &Replies::value_type::ok);
    for (auto& reply : replies) {
      if (dropped != replies.end() && absl::IsNotFound(reply.status())) reply = *dropped;
    }
    return MergeChange(replies);
  };
  const Round round =
      ToEveryShard(context.cluster, Rpc::kDropTable, EncodeAs<v1::DropTableRequest>(request));
  // The survey shows that every shard is up and in its place, before any drops its share.
  return Survey(context.cluster, {request.name}, Tolerate(Disagreement::kRows))
      .AndThen<Change>(
          [round, merge](const SurveyResult& /*found*/) { return Plan<Change>(round, merge); });
}

Plan<TableInfo> GetTable(const Cluster& cluster, const std::string& name) {
  constexpr Disagreement kAllowed = Disagreement::kFiles;
  return Survey(cluster, {name}, Tolerate(kAllowed))
      .AndThen<TableInfo>([name](const SurveyResult& found) -> absl::StatusOr<TableInfo> {
        ASSIGN_OR_RETURN(const TableShares* shares, FindTable(found, name, kAllowed));
        return shares->Total();
      });
}

}  // namespace sparseops::client::sharded
