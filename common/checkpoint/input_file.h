#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "kernels/base/descriptor.h"
#include "kernels/base/status.h"

namespace sparseops {

// A regular file that is open for reading at any offset. It is thread-safe, and is closed when its
// last owner lets go of it. Errors name the file.
class InputFile {
 public:
  static absl::StatusOr<std::shared_ptr<const InputFile>> Open(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  std::string quoted_path() const { return Quoted(path_.native()); }
  int64_t size() const { return opened_.st_size; }

  // These read exactly `bytes` bytes, or fail.
  absl::Status Read(int64_t offset, int64_t bytes, void* into) const;
  absl::StatusOr<std::string> ReadText(int64_t offset, int64_t bytes) const;

  // Fails if the file has been written to since it was opened.
  absl::Status CheckUnchanged() const;
  // Fails unless the file has exactly `end` bytes. `last_part` names what should end there.
  absl::Status CheckEndsAt(int64_t end, std::string_view last_part) const;

  // Returns a DATA_LOSS error whose message is the file's name and then the pieces.
  template <typename... Pieces>
  absl::Status Damaged(const Pieces&... pieces) const {
    return absl::DataLossError(Cat(quoted_path(), ": ", pieces...));
  }

 private:
  InputFile(std::filesystem::path path, Descriptor descriptor)
      : path_(std::move(path)), descriptor_(std::move(descriptor)) {}

  absl::Status CheckReaches(uint64_t end) const;

  const std::filesystem::path path_;
  const Descriptor descriptor_;
  struct stat opened_ = {};  // the file's status when it was opened
};

}  // namespace sparseops
