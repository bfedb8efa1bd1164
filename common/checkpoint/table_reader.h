// A checkpoint as tables: the headers and blocks that an import sends.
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

// Of a fixed table that holds a float matrix in its dtype (float64 as float32).
v1::TableHeader MatrixHeader(const std::string& name, DType dtype, int64_t rows, int64_t dim);
// Makes that the header of a keyed table, whose blocks have the column "keys" too.
void AddKeys(v1::TableHeader& header);

// Reads one table, a block at a time. For one thread.
class TableReader {
 public:
  // Every table of one of our exports; of any other checkpoint, every matrix as a table of its
  // dtype (float64 as float32); of ids and vectors, one table named after the file. If given,
  // `skipped` gets the names of the tensors or lines that are in no table.
  static absl::StatusOr<std::vector<TableReader>> OpenAll(
      const std::filesystem::path& path, std::vector<std::string>* skipped = nullptr,
      const VectorOptions& options = {});
  // The one of those with that name; for an empty name, the only one, and `skipped` as above.
  static absl::StatusOr<TableReader> Open(const std::filesystem::path& path, std::string_view name,
                                          std::vector<std::string>* skipped = nullptr,
                                          const VectorOptions& options = {});

  // Its name and spec may be changed.
  v1::TableHeader& header() { return header_; }
  // The identity of the table that was exported, if the file records it.
  std::optional<uint64_t> origin() const { return origin_; }
  // Leaves the optimizer's slots out, for a table that gets another kind. Before the first block.
  void DropSlots();

  // The next block's columns, and none after the last. That is when checksums are verified and a
  // file that changed meanwhile is noticed, so use nothing until then.
  absl::StatusOr<Block> Next();

  // To a server's error about the row of a key, adds the id and the lines that have that key.
  absl::Status Explain(const absl::Status& status) const;

 private:
  struct Source {
    std::string column;
    StoredTensor stored;
    std::string expected_checksum;  // empty without one
    Checksum checksum;
    int64_t position = 0;
  };

  TableReader() = default;

  static TableReader OfMatrix(const StoredMatrix& matrix);
  static absl::StatusOr<std::optional<std::vector<TableReader>>> OfExport(
      const Checkpoint& checkpoint);
  static absl::StatusOr<std::optional<TableReader>> OfVectors(const std::filesystem::path& path,
                                                              std::vector<std::string>* skipped,
                                                              const VectorOptions& options);
  absl::StatusOr<Block> NextOf(bool candidates);

  v1::TableHeader header_;
  std::optional<uint64_t> origin_;
  std::vector<Source> sources_;
  std::optional<VectorReader> vectors_;  // in place of the sources
};

}  // namespace sparseops
