// Reads files of ids and vectors: GloVe, word2vec as text or binary, CSV and TSV.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "common/checkpoint/block.h"
#include "common/checkpoint/ids.h"
#include "common/checkpoint/line_reader.h"
#include "common/checkpoint/vector_layout.h"

namespace sparseops {

// The user's answers to what such a file may leave in doubt. What is left empty is detected.
struct VectorOptions {
  std::string ids;             // "integers" or "strings"
  std::optional<bool> header;  // whether a heading precedes the rows

  bool given() const { return !ids.empty() || header; }
};

// Reads such a file as the blocks of a keyed table, in memory that does not grow with the file. It
// is not thread-safe, and keeps the file open. Errors name the file and the line.
class VectorReader {
 public:
  // Goes through the file once, to count the rows and to detect the type of the ids.
  static absl::StatusOr<VectorReader> Open(const std::shared_ptr<const InputFile>& file,
                                           const VectorOptions& options);

  int64_t rows() const { return rows_; }
  const VectorLayout& layout() const { return layout_; }

  // Returns a block with the columns "rows" and "keys", and an empty one after the last.
  absl::StatusOr<Block> Next();

  // Reads the file again to say which id has this key, and where: "'cat', on line 3".
  absl::StatusOr<std::string> Locate(int64_t key) const;

 private:
  VectorReader(const std::shared_ptr<const InputFile>& file, VectorLayout layout);

  // These leave the row's id in `id_`, and return false after the last row. Text is not parsed
  // beyond the id if `vector` is empty.
  absl::StatusOr<bool> ReadRow(std::span<float> vector);
  absl::StatusOr<bool> ReadText(std::span<float> vector);
  absl::StatusOr<bool> ReadBinary(std::span<float> vector);

  // Adds the file and the current line to an error.
  absl::Status AtLine(const absl::Status& status) const;

  std::shared_ptr<const InputFile> file_;
  VectorLayout layout_;
  LineReader input_;
  IdType id_type_ = IdType::kStrings;
  int64_t rows_ = 0;
  int64_t line_;  // in a binary file the header is line 1, and each word starts another
  std::string id_;
};

}  // namespace sparseops
