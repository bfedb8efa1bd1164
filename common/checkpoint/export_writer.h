#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/checkpoint/manifest.h"
#include "common/checkpoint/output_file.h"

namespace sparseops {

// Writes the parts of an export as one safetensors file, through an OutputFile. Without Finish,
// nothing is left of it. For one thread. Errors name the path.
class ExportWriter {
 public:
  // `origins` has the identity of each table, or is empty.
  static absl::StatusOr<std::unique_ptr<ExportWriter>> Create(
      const std::filesystem::path& path, std::span<const v1::TableHeader> headers,
      std::span<const uint64_t> origins = {});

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

  ExportWriter() = default;

  absl::Status LayOut(std::span<const v1::TableHeader> headers);
  std::string Header();

  std::unique_ptr<OutputFile> file_;
  std::vector<ManifestTable> tables_;
  std::vector<std::vector<Extent>> extents_;  // by table and column
  int64_t data_start_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace sparseops
