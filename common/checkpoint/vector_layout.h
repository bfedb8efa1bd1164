// Works out how a file of ids and vectors is laid out from its first lines. docs/files.md has the
// rules.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/checkpoint/input_file.h"

namespace sparseops {

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

struct VectorLayout {
  bool binary = false;  // word2vec's binary format, where a row is a word, a space and float32s
  char line_end = '\n';
  char separator = ' ';
  int64_t dim = 0;
  std::optional<int64_t> declared_rows;  // the count in a word2vec header
  int64_t start = 0;                     // the offset in the file at which the rows start
  int64_t lines_before = 0;              // how many lines end before that offset
  std::vector<std::string> skipped;      // the lines of titles and column names, such as "line 1"
};

// `header` says whether a heading precedes the rows. Without a value, that is detected.
absl::StatusOr<VectorLayout> FindLayout(const InputFile& file, std::optional<bool> header);

}  // namespace sparseops
