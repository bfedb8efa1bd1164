// Making new records on the host, and copying records between the host and a table's device.
#pragma once

#include <span>

#include "common/api/table_spec.h"
#include "kernels/backend/device.h"

namespace sparseops {

// A list of records on a device, with the memory that the list refers to.
struct Records {
  RowList list;
  Buffer<int64_t> addresses;
  Tensor scratch;
  // How many of the keys had no row.
  int64_t missing = 0;
};

// Copies records to the stream's device. `host` has one record in each row.
absl::StatusOr<Records> UploadRecords(Stream& stream, const Tensor& host);
// Copies the first `bytes` of each listed record into a row of a host tensor.
absl::StatusOr<Tensor> DownloadRecords(Stream& stream, RowList records, int64_t bytes);

// Records are initialized this many bytes at a time.
inline constexpr int64_t kInitializeBytes = 4 << 20;

// Makes records whose optimizer slots start afresh, on the stream's device. It is for one thread,
// and the stream and the workers outlive it.
class RecordMaker {
 public:
  RecordMaker(std::shared_ptr<const ParsedSpec> spec, Stream& stream, Workers& workers)
      : spec_(std::move(spec)), layout_(*spec_), stream_(stream), workers_(workers) {}

  // Makes the records that these keys start with.
  absl::StatusOr<Records> Initial(std::span<const int64_t> keys) const;
  // Writes those into `records`, a few at a time so that it needs little memory.
  absl::Status Initialize(std::span<const int64_t> keys, RowList records) const;
  // Makes records from float32 rows on the host.
  absl::StatusOr<Records> From(RowList rows) const;
  // Makes records in which every byte is 0, which reads as zeros in every format.
  absl::StatusOr<Records> Zeros(int64_t count) const;

  // Returns whether every byte of the initial records is 0.
  bool InitialIsZeros() const;

 private:
  template <typename RowOf>
  absl::StatusOr<Tensor> Make(RowList ids, RowOf row_of) const;
  absl::StatusOr<Tensor> MakeInitial(std::span<const int64_t> keys) const;

  const std::shared_ptr<const ParsedSpec> spec_;
  const RecordLayout layout_;
  Stream& stream_;
  Workers& workers_;
};

}  // namespace sparseops
