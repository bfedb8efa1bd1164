// The one way in which a file is written for a user.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "kernels/base/descriptor.h"
#include "kernels/base/status.h"

namespace sparseops {

// A file that is written aside and takes its path's place on Commit, so that the path always holds
// the old file or the whole new one. It keeps the old file's permissions, and its owner and group
// as far as this process may. A symbolic link stays, and its target is replaced. Other hard links
// keep the old contents.
//
// Until Commit the file has no name, so nothing is left if the process is killed. A file system
// that cannot do that gets a hidden, locked file, and each writer removes those of the dead from
// its folder.
//
// For one thread. Errors name the path.
class OutputFile {
 public:
  // Refuses a file that is read-only, and one that IsStream.
  static absl::StatusOr<std::unique_ptr<OutputFile>> Create(const std::filesystem::path& path);
  OutputFile(const OutputFile&) = delete;
  // Without Commit, removes what was written.
  ~OutputFile();

  absl::Status Write(int64_t offset, const void* data, int64_t bytes) const;
  absl::Status Commit();

 private:
  OutputFile(std::filesystem::path path, std::string name, Descriptor folder, Descriptor file,
             std::string hidden_name);

  const std::filesystem::path path_;  // as the user gave it
  const std::string name_;            // of the file to replace in `folder_`
  const Descriptor folder_;
  const Descriptor file_;
  std::string hidden_name_;  // empty while the file has none
};

// Whether the path is a pipe, a device, or an open descriptor such as /dev/stdout. These cannot be
// replaced.
bool IsStream(const std::filesystem::path& path);

// Writes a whole file as OutputFile does, or appends to a stream.
absl::Status WriteFile(const std::filesystem::path& path, std::string_view contents);
// Whether WriteFile could, without changing anything.
absl::Status CheckWritable(const std::filesystem::path& path);

}  // namespace sparseops
