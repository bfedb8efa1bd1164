// Making new records on the host, and bringing them to a table's device.
#pragma once

#include <span>

#include "common/api/table_spec.h"
#include "kernels/backend/device.h"

namespace sparseops {

// Records on a device, and whatever holds them up.
struct Records {
  RowList list;
  Buffer<int64_t> addresses;
  Tensor scratch;
  int64_t missing = 0;  // how many stand in for a key without a row
};

// `host` has a record in each row.
absl::StatusOr<Records> ImportRecords(Stream& stream, const Tensor& host);

// Makes the records of rows that start afresh. It borrows its arguments.
class RecordMaker {
 public:
  RecordMaker(const TableSpec& spec, Stream& stream, Workers& workers)
      : spec_(spec), layout_(spec), stream_(stream), workers_(workers) {}

  // From the initial values of keys.
  absl::StatusOr<Records> Initial(std::span<const int64_t> keys) const;
  // From float32 rows on the host.
  absl::StatusOr<Records> From(RowList rows) const;
  // With every byte 0, which reads as zeros in every format.
  absl::StatusOr<Records> Zeros(int64_t count) const;

  // Whether the initial records are the same as those.
  bool InitialIsZeros() const;

 private:
  template <typename RowOf>
  absl::StatusOr<Tensor> Make(RowList ids, RowOf row_of) const;
  absl::StatusOr<Tensor> MakeInitial(std::span<const int64_t> keys) const;

  const TableSpec& spec_;
  const RecordLayout layout_;
  Stream& stream_;
  Workers& workers_;
};

}  // namespace sparseops
