// What the start of a file of ids and vectors says of the rest. docs/files.md has the rules.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/checkpoint/input_file.h"

namespace sparseops {

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

struct VectorLayout {
  bool binary = false;  // word2vec's: a word, a space and float32s
  char line_end = '\n';
  char separator = ' ';
  int64_t dim = 0;
  std::optional<int64_t> declared_rows;  // by a word2vec header
  int64_t start = 0;                     // the offset of the rows
  int64_t lines_before = 0;
  std::vector<std::string> skipped;  // titles and column names
};

// `header` says whether there is a line before the rows, if the user did.
absl::StatusOr<VectorLayout> FindLayout(const InputFile& file, std::optional<bool> header);

}  // namespace sparseops
