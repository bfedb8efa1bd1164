#include "common/checkpoint/shares.h"

#include <algorithm>
#include <cstring>

namespace sparseops {

v1::TableHeader ShareOf(v1::TableHeader header, Shard shard) {
  for (v1::TableHeader::Column& column : *header.mutable_columns()) {
    if (column.shape().empty() || column.shape(0) < 0) continue;  // the import will refuse it
    const int64_t size = column.shape(0);
    column.set_shape(0, header.spec().has_rows() ? shard.RowsOf(size) : shard.PartOf(size));
  }
  return header;
}

const Tensor* FindKeys(std::span<const NamedTensor> block) {
  for (const auto& [name, tensor] : block) {
    const bool holds_int64 = tensor.dtype() == DType::kInt64 && tensor.size(1) > 0;
    if (holds_int64 && (name == "keys" || name == "candidates")) return &tensor;
  }
  return nullptr;
}

absl::StatusOr<Tensor> TakeEntries(const Tensor& tensor, std::span<const int64_t> positions) {
  Shape shape = tensor.shape();
  shape[0] = std::ssize(positions);
  ASSIGN_OR_RETURN(Tensor taken, Tensor::Allocate(tensor.dtype(), shape));
  const Strided from = RowsOf(tensor);
  const Strided to = RowsOf(taken);
  for (int64_t i = 0; i < shape[0] && to.stride > 0; ++i) {
    std::memcpy(to.Row<void>(i), from.Row<void>(positions[i]), to.stride);
  }
  return taken;
}

absl::StatusOr<std::vector<Block>> BlockSplitter::Split(const Block& block,
                                                        std::optional<int64_t> only) {
  if (shards_ == 1) return std::vector<Block>(1, block);
  const Tensor* keys = FindKeys(block);
  if (!fixed_ && keys == nullptr) return Invalid("the int64 column 'keys' is missing");
  const int64_t count = block[0].tensor.dim(0);
  std::vector<std::vector<int64_t>> positions(shards_);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t key = fixed_ ? next_row_++ : *RowsOf(*keys).Row<int64_t>(i);
    positions[ShardOf(key, shards_)].push_back(i);
  }
  std::vector<Block> shares;
  for (int64_t shard = 0; shard < shards_; ++shard) {
    if (only && shard != only) continue;
    Block& share = shares.emplace_back(block);
    for (NamedTensor& column : share) {
      ASSIGN_OR_RETURN(column.tensor, TakeEntries(column.tensor, positions[shard]));
    }
  }
  return shares;
}

}  // namespace sparseops
