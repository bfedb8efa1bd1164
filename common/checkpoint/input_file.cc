#include "common/checkpoint/input_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

namespace sparseops {

absl::StatusOr<std::shared_ptr<const InputFile>> InputFile::Open(
    const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  Descriptor descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (descriptor.get() < 0) return absl::ErrnoToStatus(errno, Quoted(path.native()));
  std::shared_ptr<InputFile> file(new InputFile(path, std::move(descriptor)));
  if (fstat(file->descriptor_.get(), &file->opened_) != 0 || !S_ISREG(file->opened_.st_mode)) {
    return Invalid(Quoted(path.native()), " is not a regular file",
                   S_ISDIR(file->opened_.st_mode) ? ", but a folder; name a file in it" : "");
  }
  return file;
}

absl::Status InputFile::CheckReaches(uint64_t end) const {
  if (end <= static_cast<uint64_t>(size())) return absl::OkStatus();
  return Damaged("it is truncated: it has ", size(), " bytes, but needs ", end);
}

absl::Status InputFile::CheckEndsAt(int64_t end, std::string_view last_part) const {
  if (end >= size()) return CheckReaches(end);
  return Damaged("it has ", size() - end, " bytes after ", last_part);
}

absl::Status InputFile::Read(int64_t offset, int64_t bytes, void* into) const {
  RETURN_IF_ERROR(CheckReaches(offset + bytes));
  for (int64_t done = 0; done < bytes;) {
    const ssize_t got =
        pread(descriptor_.get(), static_cast<char*>(into) + done, bytes - done, offset + done);
    if (got == 0) return Damaged("it was truncated while it was read");
    if (got < 0 && errno != EINTR) return absl::ErrnoToStatus(errno, quoted_path());
    if (got > 0) done += got;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> InputFile::ReadText(int64_t offset, int64_t bytes) const {
  RETURN_IF_ERROR(CheckReaches(offset + bytes));
  std::string text(bytes, '\0');
  RETURN_IF_ERROR(Read(offset, bytes, text.data()));
  return text;
}

absl::Status InputFile::CheckUnchanged() const {
  struct stat now = {};
  if (fstat(descriptor_.get(), &now) == 0 && now.st_size == opened_.st_size &&
      now.st_mtim.tv_sec == opened_.st_mtim.tv_sec &&
      now.st_mtim.tv_nsec == opened_.st_mtim.tv_nsec) {
    return absl::OkStatus();
  }
  return Damaged("it changed while it was read");
}

}  // namespace sparseops
