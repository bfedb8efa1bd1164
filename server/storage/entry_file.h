// The one kind of file in a data directory: a header, then checksummed records.
//
//   header   "sparseop", the format version, a random salt, the synced size, a checksum of those
//   record   Its size, its checksum, its fields
//
// Each number has 8 bytes, and checksums are XXH3. A record's checksum also covers its offset, the
// salt and the file's name, so it holds nowhere else. Its complement marks the record as void.
//
// The synced size is rewritten after each sync, within one sector. It tells the two kinds of bad
// record apart: one before it is damage, and one after it is a write that a crash cut short.
#pragma once

#include <optional>

#include "kernels/base/buffer.h"
#include "server/storage/entry.h"

namespace sparseops {

// "kind-00000000000000000042", and back.
std::string NumberedName(std::string_view kind, int64_t number);
std::optional<int64_t> NumberOf(std::string_view kind, std::string_view name);

// A file has this after its name until it is published.
inline constexpr std::string_view kUnpublished = ".tmp";

// A record with the slow part of its checksum done. It borrows the record.
class HashedRecord {
 public:
  explicit HashedRecord(const Record& record);

 private:
  friend class RecordWriter;

  std::vector<Bytes> pieces_;
  int64_t size_;
  uint64_t hash_;
};

// For one thread, except that Sync may run beside the other calls.
class RecordWriter {
 public:
  struct Position {
    int64_t offset = 0;
    uint64_t checksum = 0;
  };

  static absl::StatusOr<std::unique_ptr<RecordWriter>> Create(Directory& directory,
                                                              std::string name);
  // Removes the file unless it was published.
  ~RecordWriter();

  // After an error the file is as it was, and may be appended to.
  absl::StatusOr<Position> Append(const HashedRecord& record);
  absl::Status Append(const Record& record) { return Append(HashedRecord(record)).status(); }
  // Makes readers pass over a record, from the next sync on.
  absl::Status Void(Position position);

  // Syncs, and notes that the first `size` bytes are safe.
  absl::Status Sync(int64_t size);
  // Syncs, and gives the file its name, in place of any other.
  absl::Status Publish();
  // The same without syncing, for a file that nothing refers to before Directory::SyncAll.
  absl::Status PublishUnsynced();

  int64_t size() const { return size_; }
  // It may be, although Publish failed.
  bool published() const { return published_; }

 private:
  RecordWriter(Directory& directory, std::string name, std::unique_ptr<File> file);

  absl::Status WriteHeader(int64_t synced_size);
  absl::Status Rename();

  Directory& directory_;
  const std::string name_;
  const std::unique_ptr<File> file_;
  const uint64_t salt_;
  int64_t size_;
  bool published_ = false;
};

// Writes and publishes a file of one record.
absl::Status WriteRecordFile(Directory& directory, std::string name, const Record& record);

class RecordReader {
 public:
  static absl::StatusOr<RecordReader> Open(Directory& directory, const std::string& name);

  // Nothing after the last. A void record has no fields. They last until the next call.
  absl::StatusOr<std::optional<Fields>> Next();
  // The same for a record that must be there.
  absl::StatusOr<Fields> Expect();

  int64_t size() const { return size_; }
  // Puts the file's path before an error.
  absl::Status InFile(const absl::Status& status) const;

 private:
  RecordReader() = default;

  absl::StatusOr<std::optional<Fields>> ReadRecord();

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
