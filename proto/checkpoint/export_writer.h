#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "proto/checkpoint/manifest.h"

namespace sparseops {

// Writes the parts of an export as one safetensors file. It is written aside and renamed, so the
// path always holds the old file or the whole new one. For one thread. Errors name the path.
class ExportWriter {
 public:
  static absl::StatusOr<std::unique_ptr<ExportWriter>> Create(
      const std::filesystem::path& path, std::span<const v1::TableHeader> headers);
  ExportWriter(const ExportWriter&) = delete;
  // Without Finish, removes what was written.
  ~ExportWriter();

  // Of the columns, for showing progress.
  int64_t bytes() const { return bytes_; }

  absl::Status Append(size_t table, std::span<const NamedTensor> columns);
  // Fails unless every column is complete.
  absl::Status Finish();

 private:
  struct Extent {
    int64_t begin = 0;  // from the start of the data
    int64_t bytes = 0;
    int64_t written = 0;
    Checksum checksum;
  };

  explicit ExportWriter(std::filesystem::path path) : path_(std::move(path)) {}

  absl::Status LayOut(std::span<const v1::TableHeader> headers);
  std::string Header();
  absl::Status Write(int64_t offset, const void* data, int64_t bytes) const;
  absl::Status SystemError() const;

  const std::filesystem::path path_;
  std::string temporary_;
  int descriptor_ = -1;
  std::vector<ManifestTable> tables_;
  std::vector<std::vector<Extent>> extents_;  // by table and column
  int64_t data_start_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace sparseops
