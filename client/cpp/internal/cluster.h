#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "client/cpp/internal/table_cache.h"
#include "common/wire/methods.h"

namespace sparseops::client {

class Connection;

// The servers of a client: one or more shards, each of which may have replicas. It is thread-safe.
// The copies of a client and their calls in flight share it, and the last of them destroys it.
class Cluster {
 public:
  static absl::StatusOr<std::shared_ptr<const Cluster>> Open(
      const std::vector<std::string>& addresses, const ClientOptions& options);
  ~Cluster();

  int shards() const { return static_cast<int>(shards_.size()); }
  size_t replicas(int shard) const { return shards_[shard].replicas.size(); }
  const std::string& address(int shard) const { return shards_[shard].address; }
  bool replicated() const { return replicated_; }
  bool shared_memory() const { return shared_memory_; }

  // Returns the shard's replicas in turn, and skips those that are lost unless all are.
  const Connection& Pick(int shard) const;
  // Whether the shard has a replica that is not lost.
  bool Usable(int shard) const;

  // Picks a shard in the same way, for a call that any of them can answer.
  int AnyShard() const;

  TableCache& tables() const { return tables_; }

  // Whether the last call of this method was so short that the next should poll for its reply.
  std::atomic<bool>& was_quick(Rpc rpc) const { return was_quick_[static_cast<size_t>(rpc)]; }

 private:
  struct ShardServers {
    std::string address;
    std::vector<std::shared_ptr<Connection>> replicas;
    mutable std::atomic<size_t> turn;
  };

  Cluster();

  std::deque<ShardServers> shards_;
  bool replicated_ = false;
  bool shared_memory_ = false;
  mutable std::atomic<size_t> turn_ = 0;
  mutable TableCache tables_;
  mutable std::array<std::atomic<bool>, kRpcs.size()> was_quick_ = {};
};

}  // namespace sparseops::client
