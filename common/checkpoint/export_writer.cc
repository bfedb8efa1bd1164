#include "common/checkpoint/export_writer.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "common/checkpoint/formats.h"

namespace sparseops {

absl::Status ExportWriter::LayOut(std::span<const v1::TableHeader> headers) {
  // A table's rows are stored under the table's own name. Those names are taken first, so that in
  // a clash it is another column's tensor that gets a suffix.
  std::set<std::string> taken = {"__metadata__"};
  const auto unique_name = [&](std::string name) {
    while (!taken.insert(name).second) name += "_";
    return name;
  };
  for (const v1::TableHeader& header : headers) {
    tables_.push_back({header, std::vector(header.columns_size(), unique_name(header.name()))});
    extents_.emplace_back(header.columns_size());
  }
  // The widest dtypes go first, which keeps every tensor aligned without gaps.
  for (const int64_t width : {8, 4, 2, 1}) {
    for (size_t t = 0; t < tables_.size(); ++t) {
      for (int c = 0; c < headers[t].columns_size(); ++c) {
        const v1::TableHeader::Column& column = headers[t].columns(c);
        const auto dtype = static_cast<DType>(column.dtype());
        if (std::ranges::count(kDTypes, dtype) == 0) return Invalid("a column has no dtype");
        if (SizeOf(dtype) != width) continue;
        if (column.name() != "rows") {
          tables_[t].tensors[c] = unique_name(Cat(headers[t].name(), ".", column.name()));
        }
        extents_[t][c].begin = bytes_;
        ASSIGN_OR_RETURN(extents_[t][c].bytes,
                         ByteSize(dtype, Shape(column.shape().begin(), column.shape().end())));
        bytes_ += extents_[t][c].bytes;
      }
    }
  }
  return absl::OkStatus();
}

std::string ExportWriter::Header() {
  nlohmann::json header;
  for (size_t t = 0; t < tables_.size(); ++t) {
    tables_[t].checksums.clear();
    for (int c = 0; c < tables_[t].header.columns_size(); ++c) {
      const v1::TableHeader::Column& column = tables_[t].header.columns(c);
      const Extent& extent = extents_[t][c];
      tables_[t].checksums.push_back(extent.checksum.Hex());
      header[tables_[t].tensors[c]] = {
          {"dtype", kSafetensorsTypes[column.dtype() - 1]},
          {"shape", std::vector(column.shape().begin(), column.shape().end())},
          {"data_offsets", {extent.begin, extent.begin + extent.bytes}}};
    }
  }
  header["__metadata__"] = ToMetadata(tables_);
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + text;
}

absl::StatusOr<std::unique_ptr<ExportWriter>> ExportWriter::Create(
    const std::filesystem::path& path, std::span<const v1::TableHeader> headers,
    std::span<const uint64_t> origins) {
  std::unique_ptr<ExportWriter> writer(new ExportWriter);
  RETURN_IF_ERROR(writer->LayOut(headers));
  for (size_t t = 0; t < origins.size(); ++t) writer->tables_[t].origin = origins[t];
  writer->data_start_ = std::ssize(writer->Header());
  if (writer->data_start_ > kMaxSafetensorsHeaderBytes) {
    return Invalid("cannot write ", Quoted(path.native()), ": ", headers.size(),
                   " tables are more than a safetensors header can describe; use several files");
  }
  ASSIGN_OR_RETURN(writer->file_, OutputFile::Create(path));
  return writer;
}

absl::Status ExportWriter::Append(size_t table, std::span<const NamedTensor> columns) {
  const auto mismatch = [] { return absl::InternalError("a block does not match its header"); };
  if (table >= tables_.size()) return mismatch();
  const auto& known = tables_[table].header.columns();
  for (const NamedTensor& block : columns) {
    const auto column = std::find_if(known.begin(), known.end(),
                                     [&](const auto& other) { return other.name() == block.name; });
    if (column == known.end()) return mismatch();
    Extent& extent = extents_[table][column - known.begin()];
    const int64_t bytes = block.tensor.bytes();
    if (bytes > extent.bytes - extent.written) return mismatch();
    RETURN_IF_ERROR(
        file_->Write(data_start_ + extent.begin + extent.written, block.tensor.data(), bytes));
    extent.checksum.Add(block.tensor.data(), bytes);
    extent.written += bytes;
  }
  return absl::OkStatus();
}

absl::Status ExportWriter::Finish() {
  for (const std::vector<Extent>& extents : extents_) {
    for (const Extent& extent : extents) {
      if (extent.written < extent.bytes) return absl::InternalError("the export ended early");
    }
  }
  const std::string header = Header();
  RETURN_IF_ERROR(file_->Write(0, header.data(), std::ssize(header)));
  return file_->Commit();
}

}  // namespace sparseops
