#include "client/cpp/internal/rename.h"

#include "client/cpp/internal/fan_out.h"
#include "client/cpp/internal/messages.h"
#include "common/wire/codec.h"

namespace sparseops::client {
namespace {

constexpr int kMaxRivals = 16;

// A request for each shard that has yet to rename the table.
absl::StatusOr<std::vector<Request>> RequestsFor(const Findings& findings, int shards,
                                                 v1::RenameTableRequest request) {
  const auto from = findings.find(request.name());
  const auto to = findings.find(request.new_name());
  std::vector<Request> requests;
  if (from == findings.end()) {
    request.mutable_tags()->Resize(2, 0);
    requests.push_back({0, Encode(request)});  // it knows whether this is a repeat
    return requests;
  }
  const Shares& shares = from->second;
  for (int shard = 0; shard < shards; ++shard) {
    const v1::TableInfo* taken = to == findings.end() ? nullptr : to->second.of(shard);
    if (!shares.of(shard) && taken && taken->origin() == shares.reference().origin()) continue;
    if (shares.DisagreementOf(shard) > Disagreement::kFiles) {
      return Find(findings, request.name(), Disagreement::kFiles).status();
    }
    if (taken && !request.replace() && request.name() != request.new_name()) {
      return absl::AlreadyExistsError(Cat("there is already a table ", Quoted(taken->name())));
    }
    request.clear_tags();
    request.add_tags(shares.of(shard)->tag());
    request.add_tags(taken ? taken->tag() : 0);
    requests.push_back({shard, Encode(request)});
  }
  return requests;
}

Plan<Change> RenameOnRest(int shards, const std::string& id, const grpc::ByteBuffer& first,
                          const std::vector<Request>& rest) {
  if (rest.empty()) return MergeChange({first}, id);
  return {{Method::kRenameTable, rest}, [=](const Replies& replies) {
            Replies all(shards, first);
            for (size_t i = 0; i < rest.size(); ++i) all[rest[i].shard] = replies[i];
            return MergeChange(all, id);
          }};
}

Plan<Change> TryRename(const Cluster& cluster, const v1::RenameTableRequest& request, int rivals) {
  const auto lead = [&cluster, request,
                     rivals](const absl::StatusOr<Findings>& findings) -> Plan<Change> {
    RETURN_IF_ERROR(findings.status());
    ASSIGN_OR_RETURN(const std::vector<Request> requests,
                     Within("rename_table", RequestsFor(*findings, cluster.shards(), request)));
    const auto follow = [&cluster, request, rivals,
                         requests](const Replies& first) -> Plan<Change> {
      if (absl::IsFailedPrecondition(first[0].status()) && rivals < kMaxRivals) {
        return TryRename(cluster, request, rivals + 1);
      }
      RETURN_IF_ERROR(first[0].status());
      return RenameOnRest(cluster.shards(), request.request_id(), *first[0],
                          {requests.begin() + 1, requests.end()});
    };
    return {{Method::kRenameTable, {requests[0]}}, follow};
  };
  return Survey::Of<Change>(cluster, {request.name(), request.new_name()},
                            Survey::Within(Disagreement::kFiles), lead);
}

}  // namespace

Plan<Change> RenameOnShards(const Cluster& cluster, const v1::RenameTableRequest& request) {
  return TryRename(cluster, request, 0);
}

}  // namespace sparseops::client
