#include "common/checkpoint/block_cutter.h"

namespace sparseops {

BlockCutter::BlockCutter(const v1::TableHeader& header, std::function<absl::StatusOr<Block>()> next)
    : next_(std::move(next)) {
  for (const v1::TableHeader::Column& column : header.columns()) {
    remaining_[column.name()] = column.shape().empty() ? 0 : column.shape(0);
  }
}

absl::Status BlockCutter::CheckAndCount(const Block& block) {
  for (const auto& [name, tensor] : block) {
    const auto remaining = remaining_.find(name);
    if (remaining == remaining_.end()) return Invalid("the header has no column ", Quoted(name));
    if (tensor.rank() == 0 || tensor.dim(0) != block[0].tensor.dim(0)) {
      return Invalid("a block has ", Quoted(name), " of shape ", tensor.shape(),
                     ", but needs as many entries of each column");
    }
    if (tensor.dim(0) > remaining->second) {
      return Invalid("the blocks have more of ", Quoted(name), " than the header says");
    }
    remaining->second -= tensor.dim(0);
  }
  return absl::OkStatus();
}

absl::Status BlockCutter::CheckComplete() const {
  for (const auto& [name, count] : remaining_) {
    if (count > 0) return Invalid("the blocks lack the last ", count, " entries of ", Quoted(name));
  }
  return absl::OkStatus();
}

absl::StatusOr<Block> BlockCutter::Next() {
  while (block_.empty() || position_ == block_[0].tensor.dim(0)) {
    ASSIGN_OR_RETURN(block_, next_());
    position_ = 0;
    RETURN_IF_ERROR(block_.empty() ? CheckComplete() : CheckAndCount(block_));
    if (block_.empty()) return Block();
  }
  int64_t entry_bytes = 0;
  for (const NamedTensor& column : block_) entry_bytes += RowsOf(column.tensor).stride;
  const int64_t count = std::min(block_[0].tensor.dim(0) - position_, EntriesPerBlock(entry_bytes));
  Block part;
  for (const auto& [name, tensor] : block_) {
    Shape shape = tensor.shape();
    shape[0] = count;
    part.push_back(
        {name, Tensor::View(tensor.dtype(), shape, RowsOf(tensor).Row<void>(position_))});
  }
  position_ += count;
  return part;
}

}  // namespace sparseops
