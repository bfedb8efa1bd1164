// The file system as storage uses it, so that tests can put one in its place that fails.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/base/status.h"

namespace sparseops {

using Bytes = std::span<const std::byte>;

// Thread-safe. Errors name the file, and a full disk is RESOURCE_EXHAUSTED.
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

// A flat directory that this process has to itself. Thread-safe.
class Directory {
 public:
  // Makes it if it is missing, and refuses if another process holds it.
  static absl::StatusOr<std::unique_ptr<Directory>> Lock(const std::string& path);
  virtual ~Directory() = default;

  // For errors.
  virtual std::string PathOf(const std::string& name) const = 0;
  virtual absl::StatusOr<std::vector<std::string>> List() const = 0;
  virtual absl::StatusOr<int64_t> FreeBytes() const = 0;

  // What is read from it will be there after a power loss too.
  virtual absl::StatusOr<std::unique_ptr<File>> Open(const std::string& name) = 0;

  // These three last through a power loss only after Sync.
  virtual absl::StatusOr<std::unique_ptr<File>> Create(const std::string& name) = 0;
  virtual absl::Status Rename(const std::string& from, const std::string& to) = 0;
  virtual absl::Status Remove(const std::string& name) = 0;
  virtual absl::Status Sync() = 0;
  // Syncs the contents of all its files as well, which is quicker than syncing thousands in turn.
  virtual absl::Status SyncAll() = 0;
};

}  // namespace sparseops
