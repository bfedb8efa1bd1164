#include "common/checkpoint/line_reader.h"

#include <algorithm>

namespace sparseops {

absl::Status LineReader::ReadMore() {
  constexpr int64_t kReadBytes = 256 << 10;
  const int64_t bytes = std::min(kReadBytes, file_->size() - offset_);
  buffer_.erase(0, std::exchange(used_, 0));
  const size_t kept = buffer_.size();
  buffer_.resize(kept + bytes);
  return file_->Read(std::exchange(offset_, offset_ + bytes), bytes, buffer_.data() + kept);
}

absl::StatusOr<std::optional<std::string_view>> LineReader::ReadUntil(char end) {
  size_t length = rest().find(end);
  while (length == std::string_view::npos && offset_ < file_->size() &&
         std::ssize(rest()) <= kMaxLineBytes) {
    RETURN_IF_ERROR(ReadMore());
    length = rest().find(end);
  }
  if (rest().empty()) return std::nullopt;
  const std::string_view piece = rest().substr(0, length);
  used_ = std::min(used_ + piece.size() + 1, buffer_.size());
  return piece;
}

absl::StatusOr<std::string_view> LineReader::ReadBytes(size_t bytes) {
  while (rest().size() < bytes && offset_ < file_->size()) RETURN_IF_ERROR(ReadMore());
  const std::string_view piece = rest().substr(0, bytes);
  used_ += piece.size();
  return piece;
}

}  // namespace sparseops
