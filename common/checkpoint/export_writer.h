#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/checkpoint/manifest.h"
#include "common/checkpoint/output_file.h"

namespace sparseops {

// Writes exported tables as one safetensors file, with a tensor for each column of each table. The
// file appears at its path only when Finish succeeds; destroying the writer before that leaves
// nothing behind. It is not thread-safe. Errors name the path.
class ExportWriter {
 public:
  // `origins` has the identity of each table, or is empty.
  static absl::StatusOr<std::unique_ptr<ExportWriter>> Create(
      const std::filesystem::path& path, std::span<const v1::TableHeader> headers,
      std::span<const uint64_t> origins = {});

  // The total size of the columns, for showing progress.
  int64_t bytes() const { return bytes_; }

  // Adds the next block of the table that has this index in `headers`.
  absl::Status Append(size_t table, std::span<const NamedTensor> columns);
  // Writes the header and puts the file in place. Fails unless every column is complete.
  absl::Status Finish();

 private:
  // Where one column lies in the file, and how much of it has been written.
  struct Extent {
    int64_t begin = 0;  // from the start of the data
    int64_t bytes = 0;
    int64_t written = 0;
    Checksum checksum;
  };

  ExportWriter() = default;

  // Chooses the name and the position of each column's tensor.
  absl::Status LayOut(std::span<const v1::TableHeader> headers);
  // Returns all that precedes the data. Its length does not depend on the checksums, so the data
  // can be written first.
  std::string Header();

  std::unique_ptr<OutputFile> file_;
  std::vector<ManifestTable> tables_;
  std::vector<std::vector<Extent>> extents_;  // by table and column
  int64_t data_start_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace sparseops
