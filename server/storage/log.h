#pragma once

#include <functional>
#include <map>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "server/storage/entry_file.h"
#include "server/storage/stats.h"

namespace sparseops {

// The write-ahead log: records numbered from 1, in files that are named after their first.
// The file "head" holds the number of the newest, so that its loss is noticed. The file "spare"
// holds some of the disk back for the records that make room on it.
//
// Thread-safe. A thread of its own syncs while callers apply what they have appended, and all the
// records that arrive during one sync share the next.
class Log {
 public:
  struct Entry {
    int64_t sequence;
    RecordWriter::Position position;
  };

  // Both outlive the log.
  Log(Directory& directory, StorageStats& stats);
  ~Log();

  // Comes first. Gives `apply` each record after the one numbered `after`.
  absl::Status Replay(int64_t after,
                      const std::function<absl::Status(int64_t sequence, Fields&)>& apply);

  // For a directory that has no head yet.
  absl::Status WriteHead();

  // After an error the log is as it was. On a full disk, only a record that `makes_room` goes in.
  absl::StatusOr<Entry> Append(const Record& record, bool makes_room = false);
  // Frees the space that was held back, until the next ordinary record.
  void FreeSpare();
  // Takes back a record of the current file, for good.
  absl::Status Void(const Entry& entry);
  // Returns once all that has been appended is safe. An error is UNAVAILABLE, and final.
  absl::Status Sync();
  // From now on it refuses records, with this error.
  void Break(const absl::Status& reason);
  // That error, if any. The tables may then hold part of a change that the log has whole.
  absl::Status health();

  // Ends the current file, and gives the number of its last record. No other call may append.
  absl::StatusOr<int64_t> EndFile();
  // Removes the files up to one that ended with `sequence`.
  void RemoveThrough(int64_t sequence);
  // Removes what is left after that, when no more records come.
  void RemoveAll();

 private:
  absl::Status CheckHead(int64_t after);
  absl::Status WriteHead(int64_t newest);
  absl::Status KeepSpare();
  void FreeSpareLocked();
  absl::Status BeginFile();
  absl::StatusOr<RecordWriter::Position> Write(const HashedRecord& record, bool makes_room);
  void SyncForever();
  absl::Status AwaitSync();
  void BreakLocked(const absl::Status& reason);

  Directory& directory_;
  StorageStats& stats_;

  absl::Mutex mutex_;
  absl::CondVar written_;
  absl::CondVar sync_ended_;
  std::unique_ptr<RecordWriter> file_;     // made for its first record
  std::map<int64_t, int64_t> file_bytes_;  // by first record
  int64_t last_ = 0;
  int64_t writes_ = 0;
  int64_t synced_writes_ = 0;
  bool has_spare_ = false;
  bool stopping_ = false;
  absl::Status sync_failure_;
  absl::Status broken_;
  std::jthread syncer_;
};

inline constexpr std::string_view kLogFile = "log";
inline constexpr char kHeadFile[] = "head";
inline constexpr char kSpareFile[] = "spare";
inline constexpr int64_t kSpareBytes = 128 << 10;

}  // namespace sparseops
