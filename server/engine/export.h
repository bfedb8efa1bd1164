#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "server/engine/transfer.h"
#include "server/tables/streams.h"
#include "server/tables/table_cut.h"

namespace sparseops {

// Tables as they all were at one moment, in blocks. For one thread.
class Export {
 public:
  Export(std::span<const TablePtr> tables, TableCut::Content content, const Streams& streams);

  const std::vector<TableHeader>& headers() const { return headers_; }

  // Of the tables.
  const std::vector<uint64_t>& origins() const { return origins_; }
  bool read_only() const { return read_only_; }

  // Nothing after the last block.
  absl::StatusOr<std::optional<TableBlock>> Next();

 private:
  TableHeader Describe(const TableCut& cut) const;
  absl::StatusOr<std::vector<NamedTensor>> NextColumns(TableCut& cut);

  TableCut::Content content_;
  std::vector<std::unique_ptr<TableCut>> cuts_;
  std::vector<TableHeader> headers_;
  std::vector<uint64_t> origins_;
  bool read_only_ = true;
  size_t table_ = 0;
};

}  // namespace sparseops
