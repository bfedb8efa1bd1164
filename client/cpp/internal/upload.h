// Imports tables into every shard, on the calling thread.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "client/cpp/internal/stream.h"
#include "common/api/transfer.h"
#include "common/checkpoint/block.h"
#include "sparseops/v1/service.pb.h"

namespace sparseops::client {

// A whole table to import.
struct TableSource {
  v1::TableHeader header;
  std::function<absl::StatusOr<Block>()> next;  // returns an empty block after the last
  std::function<absl::Status()> confirm;        // if set, it is the last check before the commit
};

// Counts the bytes of a transfer, and reports them to `progress`, which it borrows.
class ProgressMeter {
 public:
  ProgressMeter(const Progress& progress, std::span<const v1::TableHeader> headers);
  void Add(const Block& block);

 private:
  const Progress& progress_;
  int64_t total_ = 0;
  int64_t done_ = 0;
};

// Opens the sources at their start. It is called for each attempt.
using OpenSources = std::function<absl::StatusOr<std::vector<TableSource>>(Transfer&)>;

// Limits an import to one shard, which takes on the identities that the other shards have.
struct Restoration {
  int shard;
  std::vector<api::ImportCommit::Identity> identities;  // one for each source
};

// No shard commits until all of them have everything and are prepared. `subject` goes before the
// servers' errors; a source's errors must name their file themselves.
absl::StatusOr<Imported> Import(const Endpoint& to, const std::string& subject,
                                const OpenSources& open, const ImportOptions& options,
                                const Restoration* restoration = nullptr);

}  // namespace sparseops::client
