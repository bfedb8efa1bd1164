#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/checkpoint/input_file.h"

namespace sparseops {

inline constexpr int64_t kMaxLineBytes = 4 << 20;

// Reads a file in order through a bounded buffer. A result is valid until the next call.
class LineReader {
 public:
  LineReader(std::shared_ptr<const InputFile> file, int64_t offset)
      : file_(std::move(file)), offset_(offset) {}

  // What comes before the next `end`, or before the end of the file; nothing after that. A longer
  // piece than kMaxLineBytes is cut somewhere beyond that size.
  absl::StatusOr<std::optional<std::string_view>> Until(char end);
  // Fewer only at the end of the file.
  absl::StatusOr<std::string_view> Take(size_t bytes);

 private:
  std::string_view rest() const { return std::string_view(buffer_).substr(used_); }
  absl::Status ReadMore();

  std::shared_ptr<const InputFile> file_;
  int64_t offset_;  // of the byte after the buffer
  std::string buffer_;
  size_t used_ = 0;
};

}  // namespace sparseops
