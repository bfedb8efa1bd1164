// Applies a change to the rows or the settings of tables on all their shards.
#pragma once

#include <functional>
#include <vector>

#include "client/cpp/internal/encoding.h"
#include "client/cpp/internal/survey.h"

namespace sparseops::client {

// The shard that a request is being made for. It borrows the tables.
struct ScatterTarget {
  api::Expectation ExpectationFor(size_t feature) const {
    api::Expectation expected = current[feature]->ExpectationFor(shard);
    expected.any_name = any_name;
    return expected;
  }

  // Whether the feature's table was replaced while the change was under way. Its part of the change
  // is then dropped with it, as it would be on one server.
  bool WasReplaced(size_t feature) const {
    return checked[feature]->origin != current[feature]->origin;
  }

  int shard;
  const CachedTables& checked;  // the tables that the change was checked against
  const CachedTables& current;
  bool any_name;
};

struct ScatteredChange {
  Rpc rpc;
  std::vector<Feature> features;  // only their tables matter
  // Refuses a change that some shards might apply and others refuse. It may be called again with
  // newer tables, and requests are made for those that it last accepted.
  std::function<absl::Status(const CachedTables&)> check;
  std::function<Encoded(const ScatterTarget&)> make_request;
};

// Sends every shard its part of the change. A shard refuses if its table is no longer as the client
// has it cached. The client then surveys the shards, and completes the change if they still agree.
//
// The result has a reply from each shard, once all have applied the change. It has none for an
// alteration to the settings that all shards have already.
Plan<Replies> Scatter(const PlanContext& context, ScatteredChange change);

}  // namespace sparseops::client
