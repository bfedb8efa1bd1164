#include "client/cpp/internal/cluster.h"

#include <algorithm>
#include <random>

#include "absl/strings/str_split.h"
#include "client/cpp/internal/addresses.h"
#include "client/cpp/internal/connection.h"
#include "client/cpp/internal/driver.h"
#include "client/cpp/internal/process.h"

namespace sparseops::client {

Cluster::Cluster() = default;
Cluster::~Cluster() = default;

absl::StatusOr<std::shared_ptr<const Cluster>> Cluster::Open(
    const std::vector<std::string>& entries, const ClientOptions& options) {
  RETURN_IF_ERROR(CheckNotForked());
  ASSIGN_OR_RETURN(const std::vector<std::string> addresses, SplitShards(entries));
  NoteGrpcInUse();
  const std::shared_ptr<Cluster> cluster(new Cluster, [](const Cluster* closed) {
    if (!Forked()) delete closed;  // in a child, this would shut down its parent's sockets
  });
  cluster->shared_memory_ = options.shared_memory;
  for (const std::string& address : addresses) {
    Connection::Role role = {.replica = address.find('|') != std::string::npos};
    if (addresses.size() > 1 || role.replica) {
      role.shard = Cat(cluster->shards(), "/", addresses.size());
    }
    cluster->replicated_ |= role.replica;
    ShardServers& shard = cluster->shards_.emplace_back();
    shard.address = address;
    shard.turn = std::random_device()();  // or short-lived clients would all use the first replica
    std::vector<std::string> replicas = absl::StrSplit(address, '|');
    if (role.replica && replicas.back().empty()) replicas.pop_back();
    for (const std::string& replica : replicas) {
      ASSIGN_OR_RETURN(shard.replicas.emplace_back(), Connection::Open(replica, options, role));
    }
  }
  StartBackground();
  return cluster;
}

const Connection& Cluster::Pick(int shard) const {
  const ShardServers& servers = shards_[shard];
  const size_t count = servers.replicas.size();
  if (count == 1) return *servers.replicas[0];
  for (size_t tried = 0; tried < count; ++tried) {
    const Connection& replica = *servers.replicas[servers.turn++ % count];
    if (replica.Usable()) return replica;
  }
  return *servers.replicas[servers.turn++ % count];
}

bool Cluster::Usable(int shard) const {
  return std::ranges::any_of(shards_[shard].replicas, &Connection::Usable);
}

int Cluster::AnyShard() const {
  if (shards() == 1) return 0;
  for (int tried = 0; tried < shards(); ++tried) {
    const auto shard = static_cast<int>(turn_++ % shards_.size());
    if (Usable(shard)) return shard;
  }
  return static_cast<int>(turn_++ % shards_.size());
}

}  // namespace sparseops::client
