#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "common/api/transfer.h"
#include "server/tables/streams.h"
#include "server/tables/table_cut.h"

namespace sparseops {

// Reads tables as they all were at one moment, block by block, while changes go on. It is for one
// thread, and keeps each table alive until it has been read.
class Export {
 public:
  Export(std::span<const TablePtr> tables, TableCut::Content content, const Streams& streams);

  const std::vector<api::TableHeader>& headers() const { return headers_; }

  // These return each table's origin, and whether all the tables are read-only.
  const std::vector<uint64_t>& origins() const { return origins_; }
  bool read_only() const { return read_only_; }

  // Returns the next block, or nothing after the last.
  absl::StatusOr<std::optional<api::TableBlock>> Next();

 private:
  api::TableHeader Describe(const TableCut& cut) const;
  absl::StatusOr<std::vector<NamedTensor>> NextColumns(TableCut& cut);

  TableCut::Content content_;
  std::vector<std::unique_ptr<TableCut>> cuts_;
  std::vector<api::TableHeader> headers_;
  std::vector<uint64_t> origins_;
  bool read_only_ = true;
  size_t table_ = 0;
};

}  // namespace sparseops
