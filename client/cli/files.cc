#include "client/cli/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "client/cli/text.h"

namespace sparseops::cli {

absl::Status FileError(std::string_view verb, std::string_view name) {
  return absl::FailedPreconditionError(Cat("cannot ", verb, " ", name, ": ", std::strerror(errno)));
}

bool Put(std::FILE* file, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), file) == text.size() && std::fflush(file) == 0;
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  constexpr size_t kMaxBytes = 256 << 20;
  const int file = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY);
  if (file < 0) return FileError("read", Quoted(path));
  std::string text;
  char block[1 << 16];
  ssize_t count = 0;
  while (text.size() <= kMaxBytes && (count = read(file, block, sizeof(block))) > 0) {
    text.append(block, count);
  }
  const absl::Status status = count < 0 ? FileError("read", Quoted(path)) : absl::OkStatus();
  close(file);
  RETURN_IF_ERROR(status);
  if (count > 0) return Invalid(Quoted(path), " is longer than ", FormatBytes(kMaxBytes));
  return text;
}

absl::Status WriteFile(const std::string& path, std::string_view text) {
  std::FILE* file = std::fopen(path.c_str(), "w");
  if (file == nullptr) return FileError("write", Quoted(path));
  const bool written = Put(file, text);
  return std::fclose(file) == 0 && written ? absl::OkStatus() : FileError("write", Quoted(path));
}

absl::Status CheckWritable(const std::string& path) {
  const bool existed = access(path.c_str(), F_OK) == 0;
  const int file = open(path.c_str(), existed ? O_WRONLY : O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (file < 0) return FileError("write", Quoted(path));
  close(file);
  if (!existed) unlink(path.c_str());
  return absl::OkStatus();
}

}  // namespace sparseops::cli
