#include "server/tables/upkeep.h"

#include <algorithm>

#include "server/rows/keyed_rows.h"
#include "server/tables/locks.h"

namespace sparseops {

absl::Status Shrink(Table& table, ShrinkWhen when) {
  // A part is small enough that neither a writer nor a lookup waits long for it.
  constexpr int64_t kKeysMovedAtATime = 4096;
  if (!table.keyed()) return absl::OkStatus();
  const absl::MutexLock shrinking(&table.upkeep().shrinking);
  int64_t parts = 0;
  {
    const WriterGuard writer(table);
    KeyedRows& rows = *table.mutable_rows(writer).keyed();
    const bool wanted = when == ShrinkWhen::kAlways || rows.arena().IsWasteful();
    if (!wanted || !rows.BeginShrink()) return absl::OkStatus();
    parts = rows.index().capacity() / kKeysMovedAtATime + 1;
  }
  for (int64_t part = 0; part < parts; ++part) {
    ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, table.device().Lease());
    const WriterGuard writer(table);
    RETURN_IF_ERROR(table.mutable_rows(writer).keyed()->MoveRecords(*stream, part, parts));
  }
  const WriterGuard writer(table);
  table.mutable_rows(writer).keyed()->FinishShrink();
  table.Recount(writer);
  return absl::OkStatus();
}

int64_t AffordableMaxRows(Table& table) {
  const WriterGuard writer(table);
  const RecordArena& arena = table.mutable_rows(writer).keyed()->arena();
  const int64_t free = table.host_memory().limit() - table.host_memory().used();
  const bool on_host = table.device().name() == "cpu";
  const int64_t freeable = on_host ? arena.bytes() - 2 * arena.largest_chunk_bytes() : 0;
  const int64_t per_row = Recency::kBytesPerKey + (on_host ? table.layout().record_bytes : 0);
  return std::max<int64_t>(free + freeable, 0) / per_row;
}

}  // namespace sparseops
