#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <utility>

#include "kernels/base/descriptor.h"
#include "kernels/base/status.h"

namespace sparseops::kserve {

// An open POSIX shared-memory object. It is never mapped, since its owner may shrink it at any
// time, which would end the server with SIGBUS. Errors do not show the key. Thread-safe. The object
// stays open for as long as this lives.
class SharedObject {
 public:
  using Id = std::pair<dev_t, ino_t>;

  // Refuses a key that names anything but a plain object.
  static absl::StatusOr<SharedObject> Open(const std::string& key);

  Id id() const { return {opened_.st_dev, opened_.st_ino}; }
  // The size that it had when it was opened.
  int64_t size() const { return opened_.st_size; }

  absl::Status Read(int64_t offset, int64_t bytes, void* out) const;
  absl::Status Write(int64_t offset, int64_t bytes, const void* data) const;

 private:
  explicit SharedObject(int descriptor) : descriptor_(descriptor) {}

  Descriptor descriptor_;
  struct stat opened_ = {};
};

}  // namespace sparseops::kserve
