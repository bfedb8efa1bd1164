// Writes the files that users ask for, such as exports and reports.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "kernels/base/descriptor.h"
#include "kernels/base/status.h"

namespace sparseops {

// Replaces a file atomically. The data goes to a temporary file, which Commit renames, so the path
// always holds either the old file or the whole new one. The new file gets the old one's
// permissions, and its owner and group where this process may set them. If the path is a symbolic
// link, its target is replaced. Other hard links keep the old contents.
//
// The temporary file has no name until Commit, so nothing is left if the process is killed. Where
// the file system cannot do that, it has a hidden name and is locked. Each writer removes the
// hidden files in its folder whose writers have died.
//
// It is not thread-safe. Destroying it before Commit discards the data. Errors name the path.
class OutputFile {
 public:
  // Refuses a path that is read-only or is not a regular file.
  static absl::StatusOr<std::unique_ptr<OutputFile>> Create(const std::filesystem::path& path);
  OutputFile(const OutputFile&) = delete;
  ~OutputFile();

  absl::Status Write(int64_t offset, const void* data, int64_t bytes) const;
  // Makes the data durable, and moves the file to its path.
  absl::Status Commit();

 private:
  OutputFile(std::filesystem::path path, std::string name, Descriptor folder, Descriptor file,
             std::string hidden_name);

  const std::filesystem::path path_;  // as the user gave it
  const std::string name_;            // of the file to replace in `folder_`
  const Descriptor folder_;
  const Descriptor file_;
  std::string hidden_name_;  // of the temporary file; empty while it has no name
};

// Writes a whole file through an OutputFile. A pipe, a device or an open descriptor such as
// /dev/stdout cannot be replaced, so it is appended to instead.
absl::Status WriteFile(const std::filesystem::path& path, std::string_view contents);
// Fails if WriteFile would be refused. It leaves the path unchanged.
absl::Status CheckWritable(const std::filesystem::path& path);

}  // namespace sparseops
