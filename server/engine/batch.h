#pragma once

#include <span>
#include <vector>

#include "common/api/requests.h"
#include "kernels/core/flat_batch.h"
#include "server/tables/streams.h"
#include "server/tables/table.h"

namespace sparseops {

// Runs `body`, and puts the call's name before the message of any error.
template <typename Body>
auto Named(std::string_view call, Body body) {
  return Within(call, body());
}

// A batch of keys that has been validated against its tables, and split by feature. Lookups and
// updates share it. It is for one thread, and the batch and the tables outlive it.
class CheckedBatch {
 public:
  struct Part {
    Table* table;
    BagSet bags;
    IndexName keys_name;
    Missing missing;  // This applies unless the lookup says otherwise.
    size_t output;    // This output holds the feature.
    int64_t column;   // The feature starts at this column of the output.

    // Returns the feature's part of a lookup's outputs, or of their gradients.
    Strided Columns(const Tensors& outputs) const {
      return RowsOf(outputs[output]).Shifted(column * SizeOf(DType::kFloat32));
    }
  };

  // `tables` has the table of each feature. A lookup passes its locks as `lookup_access`. An update
  // passes null, since it is checked before it takes any lock.
  static absl::StatusOr<CheckedBatch> Check(const Batch& batch, std::span<const TablePtr> tables,
                                            const Streams& streams,
                                            const ReadAccess* lookup_access);

  // There is one part for each feature.
  std::span<const Part> parts() const { return parts_; }
  std::span<const Shape> output_shapes() const { return output_shapes_; }

 private:
  CheckedBatch() = default;

  FlatBatch flat_;
  std::vector<Part> parts_;
  std::vector<Shape> output_shapes_;
};

}  // namespace sparseops
