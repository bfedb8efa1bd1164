#include "proto/checkpoint/export_writer.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "proto/checkpoint/formats.h"

namespace sparseops {

absl::Status ExportWriter::LayOut(std::span<const v1::TableHeader> headers) {
  // The rows go under the table's own name, so those names are kept free of the other columns'.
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

// Its length does not depend on the checksums.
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
    const std::filesystem::path& path, std::span<const v1::TableHeader> headers) {
  // The rename would replace a device or a pipe.
  std::error_code ignored;
  if (const auto old = status(path, ignored); exists(old) && !is_regular_file(old)) {
    return Invalid("cannot write ", Quoted(path.native()), ": it is not a regular file");
  }
  std::unique_ptr<ExportWriter> writer(new ExportWriter(path));
  RETURN_IF_ERROR(writer->LayOut(headers));
  writer->data_start_ = std::ssize(writer->Header());
  const std::string temporary =
      path.parent_path() / Cat(".sparseops-export-", std::random_device()());
  writer->descriptor_ = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (writer->descriptor_ < 0) return writer->SystemError();
  writer->temporary_ = temporary;
  return writer;
}

ExportWriter::~ExportWriter() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status ExportWriter::SystemError() const {
  const int error = errno;
  return absl::ErrnoToStatus(error, Cat("cannot write ", Quoted(path_.native())));
}

absl::Status ExportWriter::Write(int64_t offset, const void* data, int64_t bytes) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t put =
        pwrite(descriptor_, static_cast<const char*>(data) + done, bytes - done, offset + done);
    if (put < 0 && errno != EINTR) return SystemError();
    if (put > 0) done += put;
  }
  return absl::OkStatus();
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
    RETURN_IF_ERROR(Write(data_start_ + extent.begin + extent.written, block.tensor.data(), bytes));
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
  RETURN_IF_ERROR(Write(0, header.data(), std::ssize(header)));
  if (fsync(descriptor_) != 0 || rename(temporary_.c_str(), path_.c_str()) != 0) {
    return SystemError();
  }
  temporary_.clear();
  close(descriptor_);
  descriptor_ = open((path_.parent_path() / ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  return descriptor_ >= 0 && fsync(descriptor_) == 0 ? absl::OkStatus() : SystemError();
}

}  // namespace sparseops
