// The one kind of file in a data directory: a header, then checksummed entries.
//
//   header   "sparseop", the format version, a random salt, the synced size, a checksum of those
//   entry    Its size, its checksum, its fields
//
// Each number has 8 bytes, and checksums are XXH3. An entry's checksum also covers its offset, the
// salt and the file's name, so the entry is valid nowhere else. Storing the complement of the
// checksum marks the entry as void.
//
// The synced size is rewritten after each sync, which touches only one sector. It tells two kinds
// of bad entry apart: one before it is damage, and one after it is a write that a crash cut short.
#pragma once

#include <optional>

#include "kernels/base/buffer.h"
#include "server/storage/entry.h"

namespace sparseops {

// These make and parse names such as "log-00000000000000000042".
std::string NumberedName(std::string_view kind, int64_t number);
std::optional<int64_t> NumberOf(std::string_view kind, std::string_view name);

// A file's name has this suffix until the file is published.
inline constexpr std::string_view kUnpublished = ".tmp";

// An entry whose contents have been hashed. That is the slow part of its checksum, and can be done
// before taking a lock. The entry outlives this.
struct HashedEntry {
  explicit HashedEntry(const FileEntry& entry);

  const std::vector<Bytes> pieces;
  const int64_t size;
  const uint64_t hash;
};

// Writes a new file, which has a temporary name until it is published. It is for one thread, except
// that Sync may run beside the other calls. The directory outlives it.
class EntryWriter {
 public:
  struct Position {
    int64_t offset = 0;
    uint64_t checksum = 0;
  };

  static absl::StatusOr<std::unique_ptr<EntryWriter>> Create(Directory& directory,
                                                             std::string name);
  // Removes the file unless it was published.
  ~EntryWriter();

  // After an error the file is as it was, and may be appended to.
  absl::StatusOr<Position> Append(const HashedEntry& entry);
  absl::Status Append(const FileEntry& entry) { return Append(HashedEntry(entry)).status(); }
  // Makes readers skip an entry. This is durable after the next sync.
  absl::Status Void(Position position);

  // Syncs the file, and notes in its header that the first `size` bytes are durable.
  absl::Status Sync(int64_t size);
  // Gives the file its final name, replacing any file of that name. Without `sync`, nothing may
  // refer to the file before Directory::SyncAll.
  absl::Status Publish(bool sync = true);

  int64_t size() const { return size_; }
  // Returns whether the file has its final name, which it may have even though Publish failed.
  bool published() const { return published_; }

 private:
  EntryWriter(Directory& directory, std::string name, std::unique_ptr<File> file);

  absl::Status WriteHeader(int64_t synced_size);

  Directory& directory_;
  const std::string name_;
  const std::unique_ptr<File> file_;
  const uint64_t salt_;
  int64_t size_;
  bool published_ = false;
};

// Writes and publishes a file of one entry.
absl::Status WriteEntryFile(Directory& directory, std::string name, const FileEntry& entry);

// Reads the entries of a file in order, and verifies their checksums. It is for one thread.
class EntryReader {
 public:
  static absl::StatusOr<EntryReader> Open(Directory& directory, const std::string& name);

  // Returns the next entry's fields, which are valid until the next call, or nothing at the end of
  // the file. A void entry has no fields.
  absl::StatusOr<std::optional<Fields>> Next();
  // Does the same, but the end of the file is an error.
  absl::StatusOr<Fields> Expect();

  int64_t size() const { return size_; }
  // Puts the file's path before an error's message.
  template <typename Result>
  Result InFile(Result result) const {
    if (result.ok()) return result;
    return Within(Quoted(path_), std::move(result));
  }

 private:
  EntryReader() = default;

  absl::StatusOr<std::optional<Fields>> ReadEntry();

  std::string name_;
  std::string path_;
  std::unique_ptr<File> file_;
  int64_t version_ = 0;
  uint64_t salt_ = 0;
  int64_t size_ = 0;
  int64_t synced_size_ = 0;
  int64_t offset_ = 0;
  Buffer<int64_t> buffer_;
};

}  // namespace sparseops
