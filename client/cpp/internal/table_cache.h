// What a client of shards remembers about tables, so that most calls need not ask the shards first.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "common/api/checks.h"
#include "kernels/base/high_water_mark.h"
#include "sparseops/types.h"

namespace sparseops::client {

// How the shards of a table differ from each other. Each value is worse than the one before.
enum class Disagreement : uint8_t {
  kNone,
  kFiles,     // they serve different files, as they do for a moment while they reload
  kSettings,  // an alteration has reached only some of them
  kRows,      // one lacks the table, has another table of that name, or has lost changes
};

// A table as all its shards described it. It may be out of date, but calls send each shard its tag,
// and a shard whose table has changed since then refuses them. It is thread-safe once it is shared.
struct CachedTable {
  api::Expectation ExpectationFor(int shard) const { return {tags[shard], confirmed.get()}; }

  TableSpec spec;
  ParsedDefaults defaults;  // those of the spec
  uint64_t origin = 0;
  std::vector<uint64_t> tags;  // by shard
  Disagreement disagreement = Disagreement::kNone;
  mutable HighWaterMark confirmed;  // every shard has had at least this many changes
  mutable HighWaterMark
      last_answered;  // when all shards last accepted these tags, in ticks of Clock
};

// The table of each feature of a call, or none at all while they are not known.
using CachedTables = std::vector<std::shared_ptr<const CachedTable>>;

// Whether a shard would be sent the same tags for both.
inline bool HaveSameTags(const CachedTables& a, const CachedTables& b, int shard) {
  const auto tag = [shard](const auto& table) { return table->tags[shard]; };
  return std::ranges::equal(a, b, {}, tag, tag);
}

// The tables as they were last seen, by name. It is thread-safe, and belongs to a Cluster.
class TableCache {
 public:
  using Map = std::unordered_map<std::string, std::shared_ptr<const CachedTable>>;

  void Put(const std::string& name, std::shared_ptr<const CachedTable> table) {
    const absl::MutexLock lock(&mutex_);
    if (tables_.size() > kMaxTables) tables_.clear();  // or dropped tables would pile up
    tables_[name] = std::move(table);
  }

  // Returns those of the named tables that it has. Without names, it returns all.
  Map Copy(std::span<const std::string> names) {
    const absl::MutexLock lock(&mutex_);
    if (names.empty()) return tables_;
    Map some;
    for (const std::string& name : names) {
      if (const auto found = tables_.find(name); found != tables_.end()) some.insert(*found);
    }
    return some;
  }

  // Returns no tables if it lacks one, or if the shards of one disagree by more than is `allowed`.
  CachedTables Get(std::span<const Feature> features, Disagreement allowed) {
    CachedTables tables;
    tables.reserve(features.size());
    const absl::MutexLock lock(&mutex_);
    for (const Feature& feature : features) {
      const auto found = tables_.find(feature.table);
      if (found == tables_.end() || found->second->disagreement > allowed) return {};
      tables.push_back(found->second);
    }
    return tables;
  }

 private:
  absl::Mutex mutex_;
  Map tables_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sparseops::client
