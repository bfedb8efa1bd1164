#include "server/rows/fixed_rows.h"

#include <algorithm>

#include "common/api/checks.h"

namespace sparseops {

absl::StatusOr<Records> FixedRows::Find(IndexName name, std::span<const int64_t> keys) const {
  Records found;
  if (shard_.whole()) {
    ASSIGN_OR_RETURN(found.list, RowList::Indexed(layout(), rows_, name, keys));
    return found;
  }
  RETURN_IF_ERROR(api::CheckKeys({.rows = rows_, .shard = shard_}, name, keys));
  found.addresses.resize(keys.size());
  found.list = RowList::At(found.addresses);
  std::ranges::transform(
      keys, found.addresses.begin(),
      [rows = layout(), shard = shard_](int64_t key) { return rows.Address(shard.RowOf(key)); });
  return found;
}

absl::StatusOr<NewKeys> FixedRows::Reserve(RowReservation& reservation, int64_t /*time*/) {
  ASSIGN_OR_RETURN(reservation.records, Find({"keys"}, reservation.keys));
  return NewKeys();
}

}  // namespace sparseops
