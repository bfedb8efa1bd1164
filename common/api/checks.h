// The checks of a request against its tables; those of a batch are in checked_batch.h. A server
// makes them before it runs a call. A client of shards makes the same ones before it sends a
// change, so that no shard applies what another would refuse.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "common/api/calls.h"
#include "common/api/table_spec.h"
#include "kernels/core/row_list.h"
#include "kernels/core/shard.h"
#include "kernels/ops/finite.h"

namespace sparseops::api {

// What the checks of keys and batches need to know about a table. The default value stands for a
// table that is not known yet, and accepts every key.
struct TableTraits {
  std::string_view name;
  int64_t dim = 0;
  std::optional<int64_t> rows;
  Shard shard;  // the share of the keys that the table holds
  ParsedDefaults defaults;
};

// Puts the table's name before an error's message.
absl::Status InTable(std::string_view name, const absl::Status& status);

// Refuses a key that the table cannot hold, unless it is `except`.
absl::Status CheckKeys(const TableTraits& table, IndexName name, std::span<const int64_t> keys,
                       std::optional<int64_t> except = std::nullopt);

// Refuses a change that names more distinct keys than its table may hold at once.
absl::Status CheckMaxRows(int64_t distinct_keys, int64_t max_rows);

absl::Status CheckLookupDType(DType dtype);
absl::Status CheckStepCount(size_t steps);
inline constexpr size_t kMaxProgramSteps = 1024;

// Checks the keys of a read, a write or a delete, and returns them as int64. Only a write may have
// rows, and it must.
absl::StatusOr<Tensor> CheckRowKeys(const TableTraits& table, const RowsRequest& request,
                                    bool is_write);

// The part of each record that a read or a write names: the row, or one optimizer slot.
struct RecordField {
  std::string_view slot;  // empty for the row; borrowed from the optimizer's definition
  int64_t offset = 0;     // in bytes
  int64_t width = 0;      // in numbers
};

absl::StatusOr<RecordField> FindField(const RecordLayout& layout, std::string_view slot);

// Checks the slot, the dtype and the shape of a write that has passed CheckRowKeys.
absl::StatusOr<RecordField> CheckWriteShape(const RecordLayout& layout, const RowsRequest& request);

// Checks that the table can store the numbers of a write that has passed CheckWriteShape, and
// returns bounds on them.
absl::StatusOr<Bounds> CheckWriteValues(const ParsedSpec& spec, const RowsRequest& request);

}  // namespace sparseops::api
