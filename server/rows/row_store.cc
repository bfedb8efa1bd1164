#include "server/rows/row_store.h"

namespace sparseops {

absl::Status RowStore::CheckKeys(IndexName name, std::span<const int64_t> keys,
                                 std::optional<int64_t> except) const {
  if (shard_.whole()) return absl::OkStatus();
  for (size_t i = 0; i < keys.size(); ++i) {
    if (shard_.Owns(keys[i]) || keys[i] == except) continue;
    return Invalid(name.input, "[", name.first_position + i, "] = ", keys[i], " belongs to shard ",
                   ShardOf(keys[i], shard_.count), ", but this server is shard ", shard_,
                   "; connect with the addresses of all shards");
  }
  return absl::OkStatus();
}

}  // namespace sparseops
