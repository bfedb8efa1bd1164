#include "server/protocols/open_inference/shared_object.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <climits>

namespace sparseops::kserve {
namespace {

absl::Status NotPlain() { return Invalid("its key does not name a plain shared-memory object"); }

absl::Status CheckKey(std::string_view name) {
  if (name.starts_with('/')) name.remove_prefix(1);
  if (name.empty() || name.size() > NAME_MAX ||
      name.find_first_of(std::string_view("/\0", 2)) != name.npos) {
    return Invalid("its key must be /NAME, where NAME has 1 to ", NAME_MAX,
                   " bytes and no slash or NUL");
  }
  // Named semaphores are kept in the same folder.
  if (name == "." || name == ".." || name.starts_with("sem.")) return NotPlain();
  return absl::OkStatus();
}

// Calls `move(done)`, which is a pread or a pwrite of the remaining bytes, until none remain.
template <typename Move>
absl::Status MoveAll(const char* failure, int64_t bytes, const Move& move) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t moved = move(done);
    if (moved == 0) return absl::FailedPreconditionError("its object has shrunk");
    if (moved < 0) return absl::ErrnoToStatus(errno, failure);
    done += moved;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<SharedObject> SharedObject::Open(const std::string& key) {
  RETURN_IF_ERROR(CheckKey(key));
  const int descriptor = shm_open(key.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0);
  if (descriptor < 0) {
    if (errno == ELOOP || errno == EINVAL || errno == ENXIO) return NotPlain();
    return absl::ErrnoToStatus(errno, "cannot open its object");
  }
  SharedObject object(descriptor);
  struct stat& opened = object.opened_;
  if (fstat(descriptor, &opened) != 0 || !S_ISREG(opened.st_mode) || opened.st_nlink > 1) {
    return NotPlain();
  }
  return object;
}

absl::Status SharedObject::Read(int64_t offset, int64_t bytes, void* out) const {
  return MoveAll("cannot read its object", bytes, [&](int64_t done) {
    return pread(descriptor_.get(), static_cast<char*>(out) + done, bytes - done, offset + done);
  });
}

absl::Status SharedObject::Write(int64_t offset, int64_t bytes, const void* data) const {
  return MoveAll("cannot write its object", bytes, [&](int64_t done) {
    return pwrite(descriptor_.get(), static_cast<const char*>(data) + done, bytes - done,
                  offset + done);
  });
}

}  // namespace sparseops::kserve
