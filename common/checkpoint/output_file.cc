#include "common/checkpoint/output_file.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <optional>
#include <random>
#include <tuple>

#include "absl/strings/str_split.h"

namespace sparseops {
namespace {

namespace fs = std::filesystem;

constexpr char kHiddenPrefix[] = ".sparseops-partial-";

absl::Status CannotWrite(const fs::path& path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, Cat("cannot write ", Quoted(path.native())));
}

fs::path FolderOf(const fs::path& path) { return path.parent_path() / "."; }

// Returns the path that the symbolic links lead to, which need not exist. Returns nothing for a
// link in /proc, because that stands for an open file and not for a name.
std::optional<fs::path> FollowLinks(fs::path path) {
  constexpr int kMaxLinks = 40;  // as in Linux
  for (int links = 0; links < kMaxLinks; ++links) {
    std::error_code no_link;
    const fs::path target = fs::read_symlink(path, no_link);
    if (no_link) break;
    struct statfs system = {};
    if (statfs(FolderOf(path).c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC) {
      return std::nullopt;
    }
    path = path.parent_path() / target;
  }
  return path;
}

std::string NewHiddenName() {
  std::random_device random;
  return Cat(kHiddenPrefix, random(), random());
}

// Removes the temporary files of writers that have died. A live writer holds its file's lock.
void RemoveAbandoned(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    if (!path.filename().native().starts_with(kHiddenPrefix)) continue;
    const Descriptor file(open(path.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (file.get() >= 0 && flock(file.get(), LOCK_EX | LOCK_NB) == 0) unlink(path.c_str());
  }
}

// A failure is harmless: on a file system without locks, RemoveAbandoned removes nothing.
void Lock(const Descriptor& file) { std::ignore = TEMP_FAILURE_RETRY(flock(file.get(), LOCK_EX)); }

std::string PathInProc(const Descriptor& file) { return Cat("/proc/self/fd/", file.get()); }

// Creates and locks a temporary file. Sets `hidden_name` if the file had to be given a name.
Descriptor OpenTemporary(const Descriptor& folder, mode_t mode, std::string& hidden_name) {
  constexpr int kFlags = O_WRONLY | O_CLOEXEC;
  if (Descriptor file(openat(folder.get(), ".", kFlags | O_TMPFILE, mode));
      file.get() >= 0 && access(PathInProc(file).c_str(), F_OK) == 0) {
    Lock(file);
    return file;
  }
  while (true) {
    hidden_name = NewHiddenName();
    Descriptor file(openat(folder.get(), hidden_name.c_str(), kFlags | O_CREAT | O_EXCL, mode));
    if (file.get() < 0) return file;
    Lock(file);
    // Another writer may have removed the file before it was locked. If so, try again.
    if (faccessat(folder.get(), hidden_name.c_str(), F_OK, AT_EACCESS) == 0 || errno != ENOENT) {
      return file;
    }
  }
}

// Copies the access control list and the user's own attributes, where the file system has them.
void CopyAttributes(const fs::path& from, const Descriptor& to) {
  constexpr char kAcl[] = "system.posix_acl_access";
  fremovexattr(to.get(), kAcl);  // the new file may have inherited one from its folder
  std::string names(XATTR_LIST_MAX, '\0');
  names.resize(std::max<ssize_t>(listxattr(from.c_str(), names.data(), names.size()), 0));
  std::string value(XATTR_SIZE_MAX, '\0');
  for (const std::string& name : std::vector<std::string>(absl::StrSplit(names, '\0'))) {
    if (name != kAcl && !name.starts_with("user.")) continue;
    const ssize_t size = getxattr(from.c_str(), name.c_str(), value.data(), value.size());
    if (size >= 0) fsetxattr(to.get(), name.c_str(), value.data(), size, 0);
  }
}

// Copies the old file's owner, group and permissions. If a step is denied, the new file still
// grants no more access than the old one did.
void CopyAccess(const fs::path& from, const struct stat& old, const Descriptor& to) {
  mode_t mode = old.st_mode & ACCESSPERMS;
  // If the group cannot be kept, the new group gets only the rights that everyone had.
  if (fchown(to.get(), -1, old.st_gid) != 0) mode &= ~S_IRWXG | (mode & S_IRWXO) << 3;
  CopyAttributes(from, to);
  fchmod(to.get(), mode);
  std::ignore = fchown(to.get(), old.st_uid, -1);
}

// Whether the path is a pipe, a device or an open descriptor, none of which can be replaced.
bool IsStream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || !FollowLinks(path);
}

}  // namespace

OutputFile::OutputFile(fs::path path, std::string name, Descriptor folder, Descriptor file,
                       std::string hidden_name)
    : path_(std::move(path)),
      name_(std::move(name)),
      folder_(std::move(folder)),
      file_(std::move(file)),
      hidden_name_(std::move(hidden_name)) {}

OutputFile::~OutputFile() {
  if (!hidden_name_.empty()) unlinkat(folder_.get(), hidden_name_.c_str(), 0);
}

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::Create(const fs::path& path) {
  // Calling stat also makes the kernel refuse a loop of links, or a link that it does not trust.
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) return CannotWrite(path);
  const std::optional<fs::path> target = FollowLinks(path);
  if (!target || !target->has_filename() || (exists && !S_ISREG(old.st_mode))) {
    return Invalid("cannot write ", Quoted(path.native()), ": it is not a regular file");
  }
  // A rename would replace even a read-only file, so check the permission here.
  if (exists && faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) return CannotWrite(path);

  RemoveAbandoned(FolderOf(*target));
  Descriptor folder(open(FolderOf(*target).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder.get() < 0) return CannotWrite(path);
  std::string hidden_name;
  Descriptor file = OpenTemporary(folder, exists ? S_IRUSR | S_IWUSR : DEFFILEMODE, hidden_name);
  if (file.get() < 0) return CannotWrite(path);
  if (exists) CopyAccess(path, old, file);
  return std::unique_ptr<OutputFile>(new OutputFile(path, target->filename(), std::move(folder),
                                                    std::move(file), std::move(hidden_name)));
}

absl::Status OutputFile::Write(int64_t offset, const void* data, int64_t bytes) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t put =
        pwrite(file_.get(), static_cast<const char*>(data) + done, bytes - done, offset + done);
    if (put < 0 && errno != EINTR) return CannotWrite(path_);
    if (put > 0) done += put;
  }
  return absl::OkStatus();
}

absl::Status OutputFile::Commit() {
  if (fsync(file_.get()) != 0) return CannotWrite(path_);
  const int folder = folder_.get();
  // Only a file that has a name can be renamed over another.
  if (hidden_name_.empty()) {
    hidden_name_ = NewHiddenName();
    const std::string unnamed = PathInProc(file_);
    if (linkat(AT_FDCWD, unnamed.c_str(), folder, hidden_name_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return CannotWrite(path_);
    }
  }
  if (renameat(folder, hidden_name_.c_str(), folder, name_.c_str()) != 0) return CannotWrite(path_);
  hidden_name_.clear();
  flock(file_.get(), LOCK_UN);
  // Some file systems cannot sync a folder.
  return fsync(folder) == 0 || errno == EINVAL ? absl::OkStatus() : CannotWrite(path_);
}

absl::Status WriteFile(const fs::path& path, std::string_view contents) {
  if (!IsStream(path)) {
    ASSIGN_OR_RETURN(const std::unique_ptr<OutputFile> file, OutputFile::Create(path));
    RETURN_IF_ERROR(file->Write(0, contents.data(), std::ssize(contents)));
    return file->Commit();
  }
  const Descriptor stream(open(path.c_str(), O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC));
  if (stream.get() < 0) return CannotWrite(path);
  while (!contents.empty()) {
    const ssize_t put = write(stream.get(), contents.data(), contents.size());
    if (put < 0) return CannotWrite(path);
    contents.remove_prefix(put);
  }
  return absl::OkStatus();
}

absl::Status CheckWritable(const fs::path& path) {
  if (!IsStream(path)) return OutputFile::Create(path).status();
  // Opening and closing a pipe would tell its reader that the output has ended.
  const bool allowed = faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0;
  return allowed ? absl::OkStatus() : CannotWrite(path);
}

}  // namespace sparseops
