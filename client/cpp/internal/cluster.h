// The servers of a client: shards, each of which may have replicas.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "client/cpp/internal/known_tables.h"
#include "client/cpp/internal/method.h"
#include "sparseops/types.h"

namespace sparseops::client {

class Connection;

// Thread-safe.
class Cluster {
 public:
  static absl::StatusOr<std::shared_ptr<const Cluster>> Open(
      const std::vector<std::string>& addresses, const ClientOptions& options);
  ~Cluster();

  int shards() const { return static_cast<int>(shards_.size()); }
  size_t replicas(int shard) const { return shards_[shard].replicas.size(); }
  const std::string& address(int shard) const { return shards_[shard].address; }
  bool replicated() const { return replicated_; }

  // The shard's replicas take turns, but for those that are lost.
  const Connection& Pick(int shard) const;
  // Whether any of them is not lost.
  bool Usable(int shard) const;

  // For what any shard can do. They take turns in the same way.
  int AnyShard() const;

  KnownTables& tables() const { return tables_; }

  // Whether the method's last call was over in less time than it pays to sleep for.
  std::atomic<bool>& quick(Method method) const { return quick_[static_cast<int>(method)]; }

 private:
  struct Servers {
    std::string address;
    std::vector<std::shared_ptr<Connection>> replicas;
    mutable std::atomic<size_t> turn;
  };

  Cluster();

  std::deque<Servers> shards_;
  bool replicated_ = false;
  mutable std::atomic<size_t> turn_ = 0;
  mutable KnownTables tables_;
  mutable std::array<std::atomic<bool>, kMethods> quick_ = {};
};

}  // namespace sparseops::client
