#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/checkpoint/input_file.h"

namespace sparseops {

inline constexpr int64_t kMaxLineBytes = 4 << 20;

// Reads a file from `offset` onwards, through a buffer of bounded size. It is not thread-safe. The
// text that a call returns is valid until the next call.
class LineReader {
 public:
  LineReader(std::shared_ptr<const InputFile> file, int64_t offset)
      : file_(std::move(file)), offset_(offset) {}

  // Returns the text up to the next `end` or the end of the file, and nothing once the file is used
  // up. A piece that is longer than kMaxLineBytes may be cut, but is still longer than that.
  absl::StatusOr<std::optional<std::string_view>> ReadUntil(char end);
  // Returns the next `bytes` bytes, or fewer at the end of the file.
  absl::StatusOr<std::string_view> ReadBytes(size_t bytes);

 private:
  std::string_view rest() const { return std::string_view(buffer_).substr(used_); }
  absl::Status ReadMore();

  std::shared_ptr<const InputFile> file_;
  int64_t offset_;  // of the byte after the buffer
  std::string buffer_;
  size_t used_ = 0;  // how much of the buffer has been returned
};

}  // namespace sparseops
