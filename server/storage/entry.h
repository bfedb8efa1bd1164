// An entry is the unit in which files are written and checksummed. It is a series of fields, each
// of which starts on a multiple of 8 bytes. Numbers are little-endian.
//
//   int, float   8 bytes
//   array        An int of its size in bytes, the bytes, and zeros up to a multiple of 8
#pragma once

#include <bit>
#include <vector>

#include "server/storage/directory.h"

namespace sparseops {

static_assert(std::endian::native == std::endian::little);

// Files are written in this version. Every version from 1 on can be read.
inline constexpr int64_t kFormatVersion = 2;

// An entry that is being put together, by one thread. It borrows large arrays instead of copying
// them, so they must outlive it.
class FileEntry {
 public:
  void Int(int64_t value) { Copy(std::as_bytes(std::span(&value, 1))); }
  void Float(double value) { Int(std::bit_cast<int64_t>(value)); }
  void Array(Bytes bytes);

  int64_t size() const { return size_; }
  std::vector<Bytes> Pieces() const;

 private:
  struct Run {
    std::vector<std::byte> owned;
    Bytes borrowed;  // These follow the owned bytes.
  };

  void Copy(Bytes bytes);

  std::vector<Run> runs_;
  int64_t size_ = 0;
};

// Reads the fields of an entry in turn, on one thread. A field past the end reads as 0 or as empty,
// and makes status() an error.
class Fields {
 public:
  // `bytes` is aligned to 8 bytes, and outlives the arrays that are read from it.
  explicit Fields(Bytes bytes, int64_t version = kFormatVersion)
      : left_(bytes), version_(version) {}

  // Returns the format version of the entry's file.
  int64_t version() const { return version_; }

  int64_t Int();
  double Float() { return std::bit_cast<double>(Int()); }
  template <typename T>
  std::span<const T> Array() {
    const Bytes bytes = Take(Int(), sizeof(T));
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  // Is true while there is more to read.
  explicit operator bool() const { return !left_.empty(); }
  absl::Status status() const;
  void MarkMalformed();

 private:
  Bytes Take(uint64_t bytes, size_t unit);

  Bytes left_;
  int64_t version_;
  bool malformed_ = false;
};

}  // namespace sparseops
