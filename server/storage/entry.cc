#include "server/storage/entry.h"

#include <algorithm>

namespace sparseops {
namespace {

constexpr size_t kMinBorrowedBytes = 4 << 10;

size_t Padding(size_t bytes) { return -bytes % 8; }

}  // namespace

void FileEntry::Copy(Bytes bytes) {
  if (runs_.empty() || !runs_.back().borrowed.empty()) runs_.emplace_back();
  runs_.back().owned.insert(runs_.back().owned.end(), bytes.begin(), bytes.end());
  size_ += std::ssize(bytes);
}

void FileEntry::Array(Bytes bytes) {
  static constexpr std::byte kZeros[8] = {};
  Int(std::ssize(bytes));
  if (bytes.size() < kMinBorrowedBytes) {
    Copy(bytes);
  } else {
    runs_.back().borrowed = bytes;
    size_ += std::ssize(bytes);
  }
  Copy({kZeros, Padding(bytes.size())});
}

std::vector<Bytes> FileEntry::Pieces() const {
  std::vector<Bytes> pieces;
  for (const Run& run : runs_) {
    if (!run.owned.empty()) pieces.emplace_back(run.owned);
    if (!run.borrowed.empty()) pieces.push_back(run.borrowed);
  }
  return pieces;
}

Bytes Fields::Take(uint64_t bytes, size_t unit) {
  if (bytes > left_.size() || bytes + Padding(bytes) > left_.size() || bytes % unit != 0) {
    MarkMalformed();
    return {};
  }
  return std::exchange(left_, left_.subspan(bytes + Padding(bytes))).first(bytes);
}

int64_t Fields::Int() {
  int64_t value = 0;
  std::ranges::copy(Take(sizeof(value), 1), reinterpret_cast<std::byte*>(&value));
  return value;
}

void Fields::MarkMalformed() {
  malformed_ = true;
  left_ = {};
}

absl::Status Fields::status() const {
  return malformed_ ? absl::DataLossError("a record is malformed, or from a later release")
                    : absl::OkStatus();
}

}  // namespace sparseops
