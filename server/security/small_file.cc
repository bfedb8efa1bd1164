#include "server/security/small_file.h"

#include <cerrno>
#include <filesystem>
#include <fstream>

namespace sparseops {

absl::StatusOr<std::string> ReadSmallFile(const std::string& path) {
  constexpr size_t kMaxBytes = 4 << 20;
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  if (!error) {
    if (size > kMaxBytes) return Invalid(Quoted(path), " has more than ", kMaxBytes, " bytes");
    std::ifstream file(path, std::ios::binary);
    std::string text(size, '\0');
    if (file.read(text.data(), std::ssize(text))) return text;
    error.assign(file.is_open() ? EIO : errno, std::generic_category());
  }
  return Invalid("cannot read ", Quoted(path), " as a regular file: ", error.message());
}

}  // namespace sparseops
