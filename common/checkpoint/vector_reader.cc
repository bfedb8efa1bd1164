#include "common/checkpoint/vector_reader.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "common/checkpoint/text_row.h"
#include "kernels/base/numbers.h"

namespace sparseops {

VectorReader::VectorReader(const std::shared_ptr<const InputFile>& file, VectorLayout layout)
    : file_(file),
      layout_(std::move(layout)),
      input_(file, layout_.start),
      line_(layout_.binary ? 1 : layout_.lines_before) {}

absl::StatusOr<VectorReader> VectorReader::Open(const std::shared_ptr<const InputFile>& file,
                                                const VectorOptions& options) {
  const std::string name = file->quoted_path();
  ASSIGN_OR_RETURN(const VectorLayout layout, FindLayout(*file, options.header));
  if (layout.dim > kMaxLineBytes / 4)
    return Invalid(name, ": a dim of ", layout.dim, " is too large");
  IdTypeDetector detector;
  VectorReader scan(file, layout);
  while (true) {
    ASSIGN_OR_RETURN(const bool found, scan.ReadRow({}));
    if (!found) break;
    detector.Add(scan.id_, scan.line_);
  }
  if (layout.declared_rows.value_or(detector.count()) != detector.count()) {
    return file->Damaged(detector.count() < layout.declared_rows ? "it is truncated: " : "",
                         "its header says ", *layout.declared_rows, " rows, but it has ",
                         detector.count(), " and ends at line ", scan.line_);
  }
  VectorReader reader(file, layout);
  reader.rows_ = detector.count();
  ASSIGN_OR_RETURN(reader.id_type_,
                   Within(name, detector.Decide(options.ids, /*words=*/layout.separator == ' ')));
  return reader;
}

absl::Status VectorReader::AtLine(const absl::Status& status) const {
  if (status.ok()) return status;
  return Within(Cat(file_->quoted_path(), ": line ", line_), status);
}

absl::StatusOr<bool> VectorReader::ReadRow(std::span<float> vector) {
  return layout_.binary ? ReadBinary(vector) : ReadText(vector);
}

absl::StatusOr<bool> VectorReader::ReadText(std::span<float> vector) {
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<std::string_view> line,
                     input_.ReadUntil(layout_.line_end));
    if (!line) return false;
    ++line_;
    if (std::ssize(*line) > kMaxLineBytes) {
      return AtLine(Invalid("it is longer than ", kMaxLineBytes, " bytes"));
    }
    TextRow row(*line, layout_.separator);
    if (row.blank()) continue;
    if (!vector.empty()) RETURN_IF_ERROR(AtLine(row.Parse(vector)));
    id_ = row.id();
    return true;
  }
}

absl::StatusOr<bool> VectorReader::ReadBinary(std::span<float> vector) {
  ASSIGN_OR_RETURN(const std::optional<std::string_view> word, input_.ReadUntil(' '));
  if (!word) return false;
  // Some writers end each vector with a line break.
  id_ = word->substr(std::min(word->find_first_not_of('\n'), word->size()));
  const size_t bytes = layout_.dim * sizeof(float);
  ASSIGN_OR_RETURN(const std::string_view values, input_.ReadBytes(bytes));
  if (id_.empty() && values.empty()) return false;
  ++line_;
  if (values.size() < bytes) {
    return AtLine(absl::DataLossError(Cat("it is truncated in the vector of ", Quoted(id_))));
  }
  if (vector.empty()) return true;
  std::memcpy(vector.data(), values.data(), bytes);
  if (std::ranges::all_of(vector, [](float value) { return std::isfinite(value); })) return true;
  return AtLine(Invalid(Quoted(id_), " has a value that is not finite"));
}

absl::StatusOr<Block> VectorReader::Next() {
  const int64_t dim = layout_.dim;
  const int64_t most = EntriesPerBlock(dim * SizeOf(DType::kFloat32) + SizeOf(DType::kInt64));
  ASSIGN_OR_RETURN(const Tensor rows, Tensor::Allocate(DType::kFloat32, {most, dim}));
  std::vector<int64_t> keys;
  while (std::ssize(keys) < most) {
    ASSIGN_OR_RETURN(const bool found, ReadRow(rows.span<float>().subspan(keys.size() * dim, dim)));
    if (!found) break;
    const absl::StatusOr<int64_t> key = KeyOf(id_, id_type_);
    RETURN_IF_ERROR(AtLine(key.status()));
    keys.push_back(*key);
  }
  if (keys.empty()) {
    RETURN_IF_ERROR(file_->CheckUnchanged());
    return Block();
  }
  const int64_t count = std::ssize(keys);
  return Block{{"rows", rows.Reshaped({count, dim})}, {"keys", Tensor::Of(std::move(keys))}};
}

absl::StatusOr<std::string> VectorReader::Locate(int64_t key) const {
  VectorReader scan(file_, layout_);
  std::vector<float> vector(layout_.dim);
  std::string id;
  int64_t first = 0;
  while (scan.ReadRow(vector).value_or(false)) {
    if (const auto found = KeyOf(scan.id_, id_type_); !found.ok() || *found != key) continue;
    if (first != 0) return Cat(Quoted(id), ", on line ", first, " and line ", scan.line_);
    id = scan.id_;
    first = scan.line_;
  }
  if (first == 0) return absl::NotFoundError("no line has the key");
  return Cat(Quoted(id), ", on line ", first);
}

}  // namespace sparseops
