#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "kernels/base/high_water.h"
#include "kernels/ops/lookup_defaults.h"
#include "sparseops/types.h"

namespace sparseops::client {

// How far the shards of a table are apart. Each is worse than the one before.
enum class Disagreement : uint8_t {
  kNone,
  kFiles,     // they have loaded different files, as they do while they reload
  kSettings,  // an alteration has reached only some
  kRows,      // one lacks the table, has another of its name, or has lost changes
};

// A table as all its shards described it. Calls send each shard its tag, so a shard that has
// changed since then refuses them.
struct KnownTable {
  TableSpec spec;
  sparseops::LookupDefaults defaults;  // the spec's, parsed
  uint64_t origin = 0;
  std::vector<uint64_t> tags;  // by shard
  Disagreement disagreement = Disagreement::kNone;
  bool any_name = false;        // as in Expectation
  mutable HighWater confirmed;  // every shard has had this many changes
  mutable HighWater answered;   // when all shards last took these tags, in ticks of Clock
};

// One for each feature of a call.
using Known = std::vector<std::shared_ptr<const KnownTable>>;

// The tables as they were last seen. Thread-safe.
class KnownTables {
 public:
  using Map = std::unordered_map<std::string, std::shared_ptr<const KnownTable>>;

  void Remember(const std::string& name, std::shared_ptr<const KnownTable> table) {
    constexpr size_t kMaxTables = 1 << 16;
    const std::lock_guard lock(mutex_);
    if (tables_.size() > kMaxTables) tables_.clear();  // names of dropped tables pile up
    tables_[name] = std::move(table);
  }

  // Those of `names` that it knows, or without names all.
  Map Copy(std::span<const std::string> names) {
    const std::lock_guard lock(mutex_);
    if (names.empty()) return tables_;
    Map some;
    for (const std::string& name : names) {
      if (const auto found = tables_.find(name); found != tables_.end()) some.insert(*found);
    }
    return some;
  }

  // Nothing unless it knows them all, and their shards disagree by no more than is `allowed`.
  std::optional<Known> Recall(std::span<const Feature> features, Disagreement allowed) {
    Known known;
    known.reserve(features.size());
    const std::lock_guard lock(mutex_);
    for (const Feature& feature : features) {
      const auto found = tables_.find(feature.table);
      if (found == tables_.end() || found->second->disagreement > allowed) return std::nullopt;
      known.push_back(found->second);
    }
    return known;
  }

 private:
  std::mutex mutex_;
  Map tables_;
};

}  // namespace sparseops::client
