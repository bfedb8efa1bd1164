#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "kernels/base/status.h"

namespace sparseops {

// A regular file that is open for reading. Thread-safe. Errors name it.
class InputFile {
 public:
  static absl::StatusOr<std::shared_ptr<const InputFile>> Open(const std::filesystem::path& path);
  InputFile(const InputFile&) = delete;
  ~InputFile();

  const std::filesystem::path& path() const { return path_; }
  int64_t size() const { return opened_.st_size; }

  absl::Status Read(int64_t offset, int64_t bytes, void* into) const;
  absl::StatusOr<std::string> ReadText(int64_t offset, int64_t bytes) const;

  // Fails if the file has been written to since it was opened.
  absl::Status CheckUnchanged() const;
  // Fails if it ends before byte `end`.
  absl::Status CheckReaches(uint64_t end) const;

  template <typename... Pieces>
  absl::Status Damaged(const Pieces&... pieces) const {
    return absl::DataLossError(Cat(Quoted(path_.native()), ": ", pieces...));
  }

 private:
  InputFile(std::filesystem::path path, int descriptor)
      : path_(std::move(path)), descriptor_(descriptor) {}

  const std::filesystem::path path_;
  const int descriptor_;
  struct stat opened_ = {};
};

}  // namespace sparseops
