#include "client/cli/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/strings/str_replace.h"
#include "client/cli/text.h"
#include "kernels/base/descriptor.h"

namespace sparseops::cli {

absl::Status FileError(std::string_view verb, std::string_view name) {
  return absl::FailedPreconditionError(Cat("cannot ", verb, " ", name, ": ", std::strerror(errno)));
}

bool WriteAndFlush(std::FILE* file, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), file) == text.size() && std::fflush(file) == 0;
}

absl::StatusOr<std::string> ReadText(const std::string& path) {
  constexpr size_t kMaxBytes = 256 << 20;
  const std::string name = path == "-" ? "standard input" : Quoted(path);
  const Descriptor file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY));
  if (file.get() < 0) return FileError("read", name);
  std::string text = "\n";  // so that a byte-order mark always follows a line end
  char block[1 << 16];
  ssize_t count = 0;
  while (text.size() <= kMaxBytes && (count = read(file.get(), block, sizeof(block))) > 0) {
    text.append(block, count);
  }
  if (count < 0) return FileError("read", name);
  if (count > 0) return Invalid(name, " is longer than ", FormatBytes(kMaxBytes));
  if (!IsUtf8(text) || text.find('\0') != text.npos) return Invalid(name, " is not UTF-8 text");
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);
  // Concatenated files have a byte-order mark at the start of each part.
  absl::StrReplaceAll({{"\n\xef\xbb\xbf", "\n"}}, &text);
  return text.substr(1);
}

}  // namespace sparseops::cli
