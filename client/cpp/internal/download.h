#pragma once

#include <memory>
#include <span>
#include <vector>

#include "client/cpp/internal/stream.h"
#include "common/checkpoint/block.h"
#include "sparseops/v1/service.pb.h"

namespace sparseops::client {

// Exports tables from every shard, and merges the shares so that they read like the export of one
// server. It is for one thread at a time, and destroying it cancels the exports.
class Download {
 public:
  static absl::StatusOr<std::shared_ptr<Download>> Begin(Transfer& transfer, const Endpoint& from,
                                                         const v1::ExportRequest& request);

  // These describe the whole tables.
  std::span<const v1::TableHeader> headers() const { return headers_; }
  std::span<const uint64_t> origins() const { return origins_; }

  // These describe one shard's shares.
  std::span<const v1::TableHeader> headers(int shard) const { return cursors_[shard].headers; }

  // Returns the table's next entries in the order of their keys, and an empty block after its last.
  // The tables must be read one after the other.
  absl::StatusOr<Block> Next(int table);

 private:
  // A position in one shard's export.
  struct Cursor {
    // Reads until `block` has an entry at `position`, or the export is over.
    absl::Status Fill();
    // Whether that entry belongs to this table, and is a candidate or a row as asked.
    bool Has(int wanted_table, bool candidates) const;

    std::shared_ptr<MessageStream> stream;
    std::vector<v1::TableHeader> headers;
    int table = 0;
    Block block;
    int64_t position = 0;
    int64_t entries_done = 0;  // of the current table
  };

  Download() = default;

  absl::Status AddShare(const v1::TablesPart& first, const v1::TablesPart& share);
  absl::StatusOr<Block> Merge(int table, bool candidates);
  int64_t KeyAt(size_t shard) const;

  std::vector<v1::TableHeader> headers_;
  std::vector<uint64_t> origins_;
  std::vector<Cursor> cursors_;  // by shard
};

}  // namespace sparseops::client
