// An import into every shard.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "client/cpp/internal/stream.h"
#include "common/checkpoint/block.h"
#include "sparseops/v1/service.pb.h"

namespace sparseops::client {

// A whole table on its way.
struct Source {
  v1::TableHeader header;
  std::function<absl::StatusOr<Block>()> next;  // empty after the last
  std::function<absl::Status()> confirm;        // if set, asked last of all before the commit
};

// Tells `progress` of the bytes in the blocks that it is shown.
class Meter {
 public:
  Meter(const Progress& progress, std::span<const v1::TableHeader> headers);
  void Add(const Block& block);

 private:
  const Progress& progress_;
  int64_t total_ = 0;
  int64_t done_ = 0;
};

// Gives the sources from their start, for each attempt.
using OpenSources = std::function<absl::StatusOr<std::vector<Source>>(Transfer&)>;

// An import into one shard alone, under the identities that the other shards have.
struct Restoration {
  int shard;
  std::vector<v1::ImportRequest::Identity> identities;  // one for each source
};

// No shard commits until all have nothing else left to do. A source's errors name its file
// themselves; the servers' get `origin` put before them.
absl::StatusOr<Imported> Import(const Endpoint& to, const std::string& origin,
                                const OpenSources& open, const ImportOptions& options,
                                const Restoration* restoration = nullptr);

}  // namespace sparseops::client
