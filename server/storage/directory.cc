#include "server/storage/directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <filesystem>

#include "kernels/base/descriptor.h"

namespace sparseops {
namespace {

constexpr char kLockFile[] = "lock";
constexpr size_t kStretch = 256 << 10;
constexpr int64_t kCachedBytes = 32 << 20;

absl::Status SystemError(std::string_view action, const std::string& path, int error = errno) {
  const bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  return {full ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kFailedPrecondition,
          Cat("cannot ", action, " ", Quoted(path), ": ", std::generic_category().message(error))};
}

class PosixFile final : public File {
 public:
  static absl::StatusOr<std::unique_ptr<PosixFile>> Open(int directory, const std::string& name,
                                                         int flags, std::string path) {
    const int fd = openat(directory, name.c_str(), flags | O_CLOEXEC, 0600);
    if (fd < 0) return SystemError("open", path);
    return std::make_unique<PosixFile>(fd, std::move(path));
  }

  PosixFile(int fd, std::string path) : descriptor_(fd), path_(std::move(path)) {}

  int fd() const { return descriptor_.get(); }

  absl::StatusOr<int64_t> Size() const override {
    struct stat status = {};
    if (fstat(fd(), &status) != 0) return SystemError("read", path_);
    return status.st_size;
  }

  absl::Status Read(int64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const ssize_t count = pread(fd(), out.data(), out.size(), offset);
      if (count <= 0) return SystemError("read", path_, count == 0 ? ENODATA : errno);
      out = out.subspan(count);
      offset += count;
    }
    return absl::OkStatus();
  }

  // Writes in stretches, and starts to flush each one while the next is copied, so that Sync has
  // less to wait for.
  absl::Status Write(int64_t offset, std::span<const Bytes> pieces) override {
    std::vector<iovec> stretch;
    size_t bytes = 0;
    for (Bytes piece : pieces) {
      while (!piece.empty()) {
        const size_t taken = std::min(piece.size(), kStretch - (offset + bytes) % kStretch);
        stretch.push_back({const_cast<std::byte*>(piece.data()), taken});
        piece = piece.subspan(taken);
        bytes += taken;
        if ((offset + bytes) % kStretch != 0) continue;
        RETURN_IF_ERROR(WriteAll(offset, stretch));
        offset += std::exchange(bytes, 0);
        stretch.clear();
        sync_file_range(fd(), offset - kStretch, kStretch, SYNC_FILE_RANGE_WRITE);
        // Nobody reads the earlier pages back. Dropping them lets the kernel reuse them, which is
        // quicker than taking fresh ones.
        if (const int64_t behind = offset - kCachedBytes; behind > 0) {
          posix_fadvise(fd(), behind, kStretch, POSIX_FADV_DONTNEED);
        }
      }
    }
    return WriteAll(offset, stretch);
  }

  absl::Status Sync() override {
    return fdatasync(fd()) == 0 ? absl::OkStatus() : SystemError("sync", path_);
  }

 private:
  absl::Status WriteAll(int64_t offset, std::span<iovec> parts) {
    while (!parts.empty()) {
      const ssize_t count =
          pwritev(fd(), parts.data(), std::min<size_t>(parts.size(), IOV_MAX), offset);
      if (count < 0) return SystemError("write", path_);
      offset += count;
      parts = Skip(parts, count);
    }
    return absl::OkStatus();
  }

  static std::span<iovec> Skip(std::span<iovec> parts, size_t bytes) {
    for (; !parts.empty() && bytes >= parts[0].iov_len; parts = parts.subspan(1)) {
      bytes -= parts[0].iov_len;
    }
    if (!parts.empty()) {
      parts[0] = {static_cast<char*>(parts[0].iov_base) + bytes, parts[0].iov_len - bytes};
    }
    return parts;
  }

  const Descriptor descriptor_;
  const std::string path_;
};

class PosixDirectory final : public Directory {
 public:
  PosixDirectory(std::unique_ptr<PosixFile> self, std::string path)
      : self_(std::move(self)), path_(std::move(path)) {}

  std::string PathOf(const std::string& name) const override {
    return std::filesystem::path(path_) / name;
  }

  absl::StatusOr<std::vector<std::string>> List() const override {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(path_, error); entry != end(entry);
         entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (error) return SystemError("list", path_, error.value());
    return names;
  }

  bool Has(const std::string& name) const override {
    struct stat status = {};
    return fstatat(fd(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT;
  }

  absl::StatusOr<int64_t> FreeBytes() const override {
    struct statvfs status = {};
    if (fstatvfs(fd(), &status) != 0) return SystemError("measure", path_);
    return status.f_bavail * status.f_frsize;
  }

  absl::StatusOr<std::unique_ptr<File>> Open(const std::string& name) override {
    ASSIGN_OR_RETURN(auto file, PosixFile::Open(fd(), name, O_RDONLY, PathOf(name)));
    RETURN_IF_ERROR(file->Sync());
    // After a failed sync, Linux may cache pages that the disk never got.
    posix_fadvise(file->fd(), 0, 0, POSIX_FADV_DONTNEED);
    posix_fadvise(file->fd(), 0, 0, POSIX_FADV_SEQUENTIAL);
    return file;
  }

  absl::StatusOr<std::unique_ptr<File>> Create(const std::string& name) override {
    // Errors use the name that the file will have once it is published, which users recognize.
    const std::string path = std::filesystem::path(PathOf(name)).replace_extension();
    return PosixFile::Open(fd(), name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, path);
  }

  absl::Status Rename(const std::string& from, const std::string& to) override {
    if (renameat(fd(), from.c_str(), fd(), to.c_str()) == 0) return absl::OkStatus();
    return SystemError("rename", PathOf(from));
  }

  absl::Status Remove(const std::string& name) override {
    if (unlinkat(fd(), name.c_str(), 0) == 0) return absl::OkStatus();
    return SystemError("remove", PathOf(name));
  }

  absl::Status Sync() override {
    return fsync(fd()) == 0 ? absl::OkStatus() : SystemError("sync", path_);
  }

  absl::Status SyncAll() override {
    return syncfs(fd()) == 0 ? absl::OkStatus() : SystemError("sync", path_);
  }

  // NFS shows other hosts only the locks of regular files, so this locks a file. It also locks the
  // directory, which still protects it on this host if someone deletes that file.
  absl::Status Lock() {
    ASSIGN_OR_RETURN(
        lock_, PosixFile::Open(fd(), kLockFile, O_RDWR | O_CREAT | O_NOFOLLOW, PathOf(kLockFile)));
    if (flock(lock_->fd(), LOCK_EX | LOCK_NB) != 0) {
      return errno == EWOULDBLOCK ? InUse() : SystemError("lock", PathOf(kLockFile));
    }
    return flock(fd(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK ? InUse() : absl::OkStatus();
  }

 private:
  int fd() const { return self_->fd(); }

  absl::Status InUse() const {
    return absl::FailedPreconditionError(Cat(Quoted(path_), " is in use by another server"));
  }

  const std::unique_ptr<PosixFile> self_;
  std::unique_ptr<PosixFile> lock_;
  const std::string path_;
};

absl::StatusOr<std::unique_ptr<PosixFile>> OpenDirectory(const std::string& path) {
  return PosixFile::Open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, path);
}

// Creates each missing level of the path, and syncs that level's parent.
absl::Status MakeDirectories(const std::filesystem::path& path) {
  std::filesystem::path parent = ".";
  for (const std::filesystem::path& level : path) {
    const std::filesystem::path child = parent / level;
    if (access(child.c_str(), F_OK) != 0) {
      if (mkdir(child.c_str(), 0700) != 0 && errno != EEXIST) return SystemError("make", path);
      ASSIGN_OR_RETURN(auto opened, OpenDirectory(parent));
      RETURN_IF_ERROR(PosixDirectory(std::move(opened), parent).Sync());
    }
    parent = child;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Directory>> Directory::Lock(const std::string& path) {
  // A file size limit then gives an error, as a full disk does, and does not end the process.
  std::signal(SIGXFSZ, SIG_IGN);
  RETURN_IF_ERROR(MakeDirectories(path));
  ASSIGN_OR_RETURN(auto self, OpenDirectory(path));
  auto directory = std::make_unique<PosixDirectory>(std::move(self), path);
  RETURN_IF_ERROR(directory->Lock());
  return directory;
}

}  // namespace sparseops
