#include "server/rows/row_store.h"

#include "common/api/checks.h"

namespace sparseops {

absl::Status RowStore::CheckKeys(IndexName name, std::span<const int64_t> keys,
                                 std::optional<int64_t> except) const {
  return api::CheckKeys({.shard = shard_}, name, keys, except);
}

}  // namespace sparseops
