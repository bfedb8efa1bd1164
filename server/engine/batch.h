#pragma once

#include <span>
#include <vector>

#include "common/api/requests.h"
#include "kernels/core/flat_batch.h"
#include "server/tables/streams.h"
#include "server/tables/table.h"

namespace sparseops {

// Runs `body`, and puts the call's name before its error.
template <typename Body>
auto Named(std::string_view call, Body body) {
  return Within(call, body());
}

// Puts the table's name before an error's message.
absl::Status InTable(std::string_view name, const absl::Status& status);
inline absl::Status InTable(const Table& table, const absl::Status& status) {
  return InTable(table.name(), status);
}

// A batch that fits its tables: what a lookup and its update share.
class CheckedBatch {
 public:
  struct Part {
    Table* table;
    BagSet bags;
    IndexName keys_name;
    Missing missing;  // unless the lookup says otherwise
    size_t output;    // which output holds the feature
    int64_t column;   // and where in each row

    // The feature's part of a lookup's outputs, or of their gradients.
    Strided Columns(const Tensors& outputs) const {
      return RowsOf(outputs[output]).Shifted(column * SizeOf(DType::kFloat32));
    }
  };

  enum class Use : uint8_t { kLookup, kUpdate };

  // `tables` has the table of each feature, and outlives the result.
  static absl::StatusOr<CheckedBatch> Check(const Batch& batch, std::span<const TablePtr> tables,
                                            const Streams& streams, Use use);

  // One for each feature.
  std::span<const Part> parts() const { return parts_; }
  std::span<const Shape> output_shapes() const { return output_shapes_; }

 private:
  CheckedBatch() = default;

  FlatBatch flat_;
  std::vector<Part> parts_;
  std::vector<Shape> output_shapes_;
};

}  // namespace sparseops
