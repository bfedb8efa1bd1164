// A change to the rows or the settings of tables, on all their shards.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "client/cpp/internal/survey.h"

namespace sparseops::client {

// Asks all shards about the features' tables. `allowed` is the worst disagreement that will do.
template <typename T>
Plan<T> WithTables(const Cluster& cluster, std::span<const Feature> features, Disagreement settled,
                   Disagreement allowed,
                   std::function<Plan<T>(const absl::StatusOr<Known>&)> then) {
  std::vector<std::string> names;
  for (const Feature& feature : features) names.push_back(feature.table);
  const auto known_of =
      [names, allowed](const absl::StatusOr<Findings>& findings) -> absl::StatusOr<Known> {
    RETURN_IF_ERROR(findings.status());
    Known known;
    for (const std::string& name : names) {
      ASSIGN_OR_RETURN(const Shares* shares, Find(*findings, name, allowed));
      known.push_back(shares->known());
    }
    return known;
  };
  return Survey::Of<T>(cluster, names, Survey::Within(settled),
                       [known_of, then](const auto& findings) { return then(known_of(findings)); });
}

void Expect(const KnownTable& table, int shard, v1::Expectation& expectation);

// Whether the shard would be sent the same tags.
bool SameTags(const Known& a, const Known& b, int shard);

// Sends every shard its part. A shard whose table is no longer as the client knew it refuses. The
// client then asks all shards again, and if they still agree, completes the change.
class Scatter : public std::enable_shared_from_this<Scatter> {
 public:
  struct Part {
    int shard;
    const Known& checked;  // the tables that the change was checked against
    const Known& current;
    // A table that was replaced while the change was under way takes its part of the change with
    // it, as on one server.
    bool Replaced(size_t feature) const {
      return checked[feature]->origin != current[feature]->origin;
    }
  };

  struct Args {
    std::string_view call;
    Method method;
    std::vector<Feature> features;
    // Refuses what some shards might take and others not.
    std::function<absl::Status(const Known&)> check;
    std::function<absl::StatusOr<grpc::ByteBuffer>(const Part&)> request;
  };

  // Gives a reply from each shard, once all have applied the change. An alteration to the
  // settings that they all have already gives none.
  static Plan<Replies> Start(const Cluster& cluster, Args args);

  Scatter(const Cluster& cluster, Args args);

 private:
  bool is_alter() const { return args_.method == Method::kAlterTable; }
  Plan<Replies> Probe(size_t feature, const Known& known);
  Plan<Replies> Ask();
  Plan<Replies> Resume(const absl::StatusOr<Known>& tables);
  Plan<Replies> Send();
  void Hear(int shard, const absl::StatusOr<grpc::ByteBuffer>& reply);
  bool AlteredNothing() const;
  Plan<Replies> FollowRenaming();
  Plan<Replies> Finish();
  absl::Status Stopped(const absl::Status& cause) const;
  bool Any(bool (*predicate)(const absl::Status&)) const;

  const Cluster& cluster_;
  const Args args_;
  Known checked_;
  Known current_;
  std::vector<std::optional<absl::StatusOr<grpc::ByteBuffer>>> replies_;  // by shard
};

}  // namespace sparseops::client
