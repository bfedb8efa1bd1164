#include "server/rows/records.h"

#include <algorithm>
#include <atomic>

#include "kernels/base/work_scope.h"

namespace sparseops {
namespace {

// Lists the one record of `host` `count` times.
absl::StatusOr<Records> UploadRepeated(Stream& stream, const Tensor& host, int64_t count) {
  ASSIGN_OR_RETURN(Records records, UploadRecords(stream, host));
  records.list = RowList::Consecutive({records.list.layout().base, 0}, count);
  return records;
}

}  // namespace

absl::StatusOr<Records> UploadRecords(Stream& stream, const Tensor& host) {
  ASSIGN_OR_RETURN(Tensor scratch, stream.ToDevice(host));
  return Records{.list = RowList::Consecutive(RowsOf(scratch), scratch.dim(0)), .scratch = scratch};
}

absl::StatusOr<Tensor> DownloadRecords(Stream& stream, RowList records, int64_t bytes) {
  ASSIGN_OR_RETURN(const Tensor copy, stream.Allocate(DType::kUInt8, {records.size(), bytes}));
  RETURN_IF_ERROR(
      stream.Copy({records, RowList::Consecutive(RowsOf(copy), records.size()), bytes}));
  return stream.ToHost(copy);
}

// `row_of(i, space)` gives row i, and may build it in `space`. An error names the row by its id.
template <typename RowOf>
absl::StatusOr<Tensor> RecordMaker::Make(RowList ids, RowOf row_of) const {
  ASSIGN_OR_RETURN(Tensor host,
                   Tensor::Allocate(DType::kUInt8, {ids.size(), layout_.record_bytes}));
  const Strided records = RowsOf(host);
  const auto make = [&](int64_t begin, int64_t end) {
    Buffer<float> space(spec_->dim);
    for (int64_t i = begin; i < end; ++i) {
      const std::span<const float> row(row_of(i, space), space.size());
      auto* record = records.Row<std::byte>(i);
      if (const absl::Status status = EncodeRow(spec_->format, row, record); !status.ok()) {
        return Within(Cat("rows[", ids.id(i), "]"), status);
      }
      StartSlots(*spec_, layout_, row, record);
    }
    return absl::OkStatus();
  };
  std::atomic<bool> failed = false;
  workers_.ParallelFor(ids.size(), host.bytes(), [&](int64_t begin, int64_t end) {
    if (!make(begin, end).ok()) failed = true;
  });
  RETURN_IF_ERROR(WorkScope::status());
  // A second pass on one thread finds the first error, whichever thread met one.
  if (failed) return make(0, ids.size());
  return host;
}

absl::StatusOr<Tensor> RecordMaker::MakeInitial(std::span<const int64_t> keys) const {
  return Make(RowList::Consecutive({}, std::ssize(keys)), [&](int64_t i, std::span<float> row) {
    const bool is_padding = keys[i] == spec_->defaults.padding_key;
    FillInitialRow(is_padding ? api::Initializer() : spec_->init, keys[i], row);
    return row.data();
  });
}

absl::StatusOr<Records> RecordMaker::Initial(std::span<const int64_t> keys) const {
  const bool all_alike = spec_->init.kind == api::Initializer::Kind::kZeros && !keys.empty();
  ASSIGN_OR_RETURN(const Tensor host, MakeInitial(all_alike ? keys.first(1) : keys));
  return all_alike ? UploadRepeated(stream_, host, std::ssize(keys)) : UploadRecords(stream_, host);
}

absl::Status RecordMaker::Initialize(std::span<const int64_t> keys, RowList records) const {
  const int64_t block = kInitializeBytes / layout_.record_bytes;
  for (int64_t first = 0; first < records.size(); first += block) {
    const int64_t count = std::min(block, records.size() - first);
    ASSIGN_OR_RETURN(const Records initial, Initial(keys.subspan(first, count)));
    RETURN_IF_ERROR(
        stream_.Copy({initial.list, records.Slice(first, count), layout_.record_bytes}));
  }
  return absl::OkStatus();
}

absl::StatusOr<Records> RecordMaker::From(RowList rows) const {
  const auto row_of = [&](int64_t i, std::span<float> /*space*/) { return rows.Row<float>(i); };
  ASSIGN_OR_RETURN(const Tensor host, Make(rows, row_of));
  return UploadRecords(stream_, host);
}

absl::StatusOr<Records> RecordMaker::Zeros(int64_t count) const {
  const int64_t bytes = layout_.record_bytes;
  return UploadRepeated(stream_, Tensor::Of(std::vector<uint8_t>(bytes), {1, bytes}), count);
}

bool RecordMaker::InitialIsZeros() const {
  const int64_t any_key = 0;
  const absl::StatusOr<Tensor> record = MakeInitial({&any_key, 1});
  return spec_->init.kind == api::Initializer::Kind::kZeros && record.ok() &&
         std::ranges::count(record->span<uint8_t>(), 0) == record->size();
}

}  // namespace sparseops
