#include "server/engine/batch.h"

namespace sparseops {

absl::StatusOr<api::CheckedBatch> CheckBatch(const api::Batch& batch,
                                             std::span<const TablePtr> tables,
                                             const Streams& streams,
                                             const ReadAccess* lookup_access) {
  using Use = api::CheckedBatch::Use;
  const Use use = lookup_access != nullptr ? Use::kLookup : Use::kUpdate;
  const auto table_of = [&](size_t feature) {
    const Table& table = *tables[feature];
    return table.Traits(use == Use::kLookup ? table.defaults(*lookup_access)
                                            : table.spec()->defaults);
  };
  if (streams.gpu() == nullptr) return api::CheckedBatch::Check(batch, use, table_of);

  // In a program, an earlier step may have left the batch's tensors on the GPU.
  api::Batch host = batch;
  ASSIGN_OR_RETURN(host.keys, streams.ToHost(host.keys));
  for (std::optional<Tensor>* tensor : {&host.lengths, &host.offsets, &host.weights, &host.bags}) {
    if (!*tensor) continue;
    ASSIGN_OR_RETURN(*tensor, streams.ToHost(**tensor));
  }
  return api::CheckedBatch::Check(host, use, table_of);
}

}  // namespace sparseops
