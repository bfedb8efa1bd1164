// The file system as storage uses it. It is an interface so that tests can supply a disk that
// fails.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/base/status.h"

namespace sparseops {

using Bytes = std::span<const std::byte>;

// An open file, which is closed when this is destroyed. It is thread-safe. Errors name the file,
// and a full disk is RESOURCE_EXHAUSTED.
class File {
 public:
  virtual ~File() = default;

  virtual absl::StatusOr<int64_t> Size() const = 0;
  // Fills all of `out`.
  virtual absl::Status Read(int64_t offset, std::span<std::byte> out) const = 0;
  // After an error, the first part of the pieces may have been written.
  virtual absl::Status Write(int64_t offset, std::span<const Bytes> pieces) = 0;
  virtual absl::Status Sync() = 0;
};

// A directory without subdirectories, which this process has to itself for as long as the object
// lives. It is thread-safe.
class Directory {
 public:
  // Creates the directory if it is missing. Fails if another process has locked it.
  static absl::StatusOr<std::unique_ptr<Directory>> Lock(const std::string& path);
  virtual ~Directory() = default;

  // Returns the path of a file, for error messages.
  virtual std::string PathOf(const std::string& name) const = 0;
  virtual absl::StatusOr<std::vector<std::string>> List() const = 0;
  // Returns false only if the file is known not to exist.
  virtual bool Has(const std::string& name) const = 0;
  virtual absl::StatusOr<int64_t> FreeBytes() const = 0;

  // Opens a file for reading. It syncs the file first, so whatever is read from it is durable.
  virtual absl::StatusOr<std::unique_ptr<File>> Open(const std::string& name) = 0;

  // The effects of these three are durable only after Sync.
  virtual absl::StatusOr<std::unique_ptr<File>> Create(const std::string& name) = 0;
  virtual absl::Status Rename(const std::string& from, const std::string& to) = 0;
  virtual absl::Status Remove(const std::string& name) = 0;
  virtual absl::Status Sync() = 0;
  // Also syncs the contents of all files, which is quicker than syncing thousands in turn.
  virtual absl::Status SyncAll() = 0;
};

}  // namespace sparseops
