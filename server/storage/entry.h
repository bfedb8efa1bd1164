// The fields of a record. Each starts on a multiple of 8 bytes, and numbers are little-endian.
//
//   int, float   8 bytes
//   array        An int of its size in bytes, the bytes, and zeros up to a multiple of 8
#pragma once

#include <bit>
#include <vector>

#include "server/storage/directory.h"

namespace sparseops {

static_assert(std::endian::native == std::endian::little);

// Files are written in this version, and read in any from 1.
inline constexpr int64_t kFormatVersion = 2;

// A record being put together. Large arrays are borrowed, and must outlive it.
class Record {
 public:
  void Int(int64_t value) { Copy(std::as_bytes(std::span(&value, 1))); }
  void Float(double value) { Int(std::bit_cast<int64_t>(value)); }
  void Array(Bytes bytes);

  int64_t size() const { return size_; }
  std::vector<Bytes> Pieces() const;

 private:
  struct Run {
    std::vector<std::byte> owned;
    Bytes borrowed;  // follows what is owned
  };

  void Copy(Bytes bytes);

  std::vector<Run> runs_;
  int64_t size_ = 0;
};

// Reads the fields of a record in turn. Past its end they are 0 or empty, and status() says so.
class Fields {
 public:
  // `bytes` starts on a multiple of 8, and outlives what is read.
  explicit Fields(Bytes bytes, int64_t version = kFormatVersion)
      : left_(bytes), version_(version) {}

  // Of the format of its file.
  int64_t version() const { return version_; }

  int64_t Int();
  double Float() { return std::bit_cast<double>(Int()); }
  template <typename T>
  std::span<const T> Array() {
    const Bytes bytes = Take(Int(), sizeof(T));
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  // Whether there is more to read.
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
