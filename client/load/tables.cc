#include "client/load/tables.h"

#include <algorithm>

namespace sparseops::load {

absl::StatusOr<Workload::Table> DescribeTable(const client::Client& client,
                                              const client::TableInfo& info,
                                              std::optional<int64_t> max_rows) {
  Workload::Table table = {.name = info.name, .dim = info.spec.dim};
  if (info.spec.rows) {
    table.rows = std::min(*info.spec.rows, max_rows.value_or(INT64_MAX));
    if (table.rows == 0) return Invalid("the table ", Quoted(info.name), " has no rows");
    return table;
  }
  const int64_t max_keys = max_rows.value_or(1'000'000);
  ASSIGN_OR_RETURN(client::KeyReader reader, client.Keys(info.name));
  while (std::ssize(table.keys) < max_keys) {
    ASSIGN_OR_RETURN(const std::optional<Tensor> block, reader.Next());
    if (!block) break;
    const auto keys = block->span<const int64_t>().first(
        std::min<int64_t>(block->size(), max_keys - std::ssize(table.keys)));
    table.keys.insert(table.keys.end(), keys.begin(), keys.end());
  }
  table.rows = table.keys.empty() ? max_keys : std::ssize(table.keys);
  return table;
}

absl::Status ScratchTables::Create(const Workload& workload, Workload::Table& table) {
  // The rows are random, because rows of zeros could share one page and always be in the cache.
  client::TableSpec spec = {.dim = table.dim,
                            .rows = table.rows,
                            .dtype = workload.dtype,
                            .init = client::Initializer::Uniform(-0.1, 0.1, count_)};
  if (workload.updates > 0) spec.optimizer = workload.optimizer;
  table.name = NameOf(count_);
  absl::Status status = client_.CreateTable(table.name, spec).status();
  // After any other failure some shards may have the table, so it must be dropped too.
  if (!absl::IsPermissionDenied(status)) ++count_;
  return status;
}

absl::Status ScratchTables::DropAll() {
  for (; count_ > 0; --count_) {
    const absl::Status status = client_.DropTable(NameOf(count_ - 1)).status();
    if (status.ok() || absl::IsNotFound(status)) continue;
    return Within(Cat("tables whose names start with ", Quoted(prefix_), " may be left"), status);
  }
  return absl::OkStatus();
}

}  // namespace sparseops::load
