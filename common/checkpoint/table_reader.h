// Reads the tables in a file of any supported format, as the headers and blocks of an import.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/checkpoint/block.h"
#include "common/checkpoint/checkpoint.h"
#include "common/checkpoint/manifest.h"
#include "common/checkpoint/matrices.h"
#include "common/checkpoint/vector_reader.h"

namespace sparseops {

// Returns the header of a fixed table for a float matrix. The table has the matrix's dtype, except
// that float64 becomes float32.
v1::TableHeader MatrixHeader(const std::string& name, DType dtype, int64_t rows, int64_t dim);
// Turns such a header into that of a keyed table, whose blocks also have the column "keys".
void AddKeys(v1::TableHeader& header);

// Reads one table from a file, a block at a time. It is not thread-safe. It keeps the file open for
// as long as it lives.
class TableReader {
 public:
  // Returns a reader for each table of an export, or for each matrix of any other checkpoint. A
  // file of ids and vectors has one table, which is named after the file. `skipped`, unless it is
  // null, receives the names of the tensors or lines that belong to no table.
  static absl::StatusOr<std::vector<TableReader>> OpenAll(
      const std::filesystem::path& path, std::vector<std::string>* skipped = nullptr,
      const VectorOptions& options = {});
  // Returns a reader for the table with this name. The name may be empty if the file has only one
  // table, and only then is `skipped` filled.
  static absl::StatusOr<TableReader> Open(const std::filesystem::path& path, std::string_view name,
                                          std::vector<std::string>* skipped = nullptr,
                                          const VectorOptions& options = {});

  // The caller may change the header's name and spec.
  v1::TableHeader& header() { return header_; }
  // The identity of the table that was exported, if the file has it.
  std::optional<uint64_t> origin() const { return origin_; }
  // Leaves out the optimizer's slots, for a table that gets another kind of optimizer. Call it
  // before the first block is read.
  void DropSlots();

  // Returns the next block, and an empty one after the last. Only that final call verifies the
  // checksums and that the file has not changed, so commit nothing before it succeeds.
  absl::StatusOr<Block> Next();

  // If a server's error is about the row of some key, adds that key's id and lines in the file.
  absl::Status Explain(const absl::Status& status) const;

 private:
  // The tensor that one column is read from.
  struct Source {
    std::string column;
    StoredTensor stored;
    std::string expected_checksum;  // empty unless the file is an export
    Checksum checksum;
    int64_t position = 0;
  };

  TableReader() = default;

  static TableReader OfMatrix(const StoredMatrix& matrix);
  // These two return nothing if the file is of another kind.
  static absl::StatusOr<std::optional<std::vector<TableReader>>> OfExport(
      const Checkpoint& checkpoint);
  static absl::StatusOr<std::optional<TableReader>> OfVectors(const std::filesystem::path& path,
                                                              std::vector<std::string>* skipped,
                                                              const VectorOptions& options);
  // The column "candidates" has a length of its own, so it is read after all the others.
  absl::StatusOr<Block> NextOf(bool candidates);

  v1::TableHeader header_;
  std::optional<uint64_t> origin_;
  std::vector<Source> sources_;
  std::optional<VectorReader> vectors_;  // used instead of `sources_` for ids and vectors
};

}  // namespace sparseops
