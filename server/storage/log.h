#pragma once

#include <map>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "server/storage/entry_file.h"
#include "server/storage/stats.h"

namespace sparseops {

// The write-ahead log. Its entries are numbered from 1, and each file is named after the number of
// its first entry. The file "head" names the newest file, so that the loss of that one is noticed.
// The file "spare" holds back some disk space for entries that free space, such as that of a
// dropped table.
//
// It is thread-safe. A thread of its own syncs while callers apply the changes that they have
// appended, and all the entries that arrive during one sync share the next.
class Log {
 public:
  // Where an appended entry is.
  struct Receipt {
    int64_t sequence;
    EntryWriter::Position position;
  };

  // Both arguments outlive the log.
  Log(Directory& directory, StorageStats& stats);
  ~Log();

  // Passes each entry whose number is above `after` to `apply`. It comes before all other calls.
  absl::Status Replay(int64_t after,
                      absl::FunctionRef<absl::Status(int64_t sequence, Fields)> apply);

  // Writes the file "head", for a directory that has none yet.
  absl::Status WriteHead();

  // Appends an entry. After an error the log is as it was. On a full disk, it accepts only an entry
  // that `frees_space`.
  absl::StatusOr<Receipt> Append(const FileEntry& entry, bool frees_space = false);
  // Frees the space that was held back. The next ordinary entry holds it back again.
  void FreeSpare();
  // Durably takes back an entry of the current file.
  absl::Status Void(const Receipt& receipt);
  // Returns once all that has been appended is durable. An error is UNAVAILABLE, and breaks the
  // log.
  absl::Status Sync();
  // Makes the log refuse all further entries, for this reason.
  void Break(const absl::Status& reason);
  // Returns an error if the log is broken. The tables may then hold only part of a logged change.
  absl::Status health();

  // Ends the current file, and returns the number of its last entry. No other thread may append
  // meanwhile.
  absl::StatusOr<int64_t> EndFile();
  // Removes the files up to and including the one that ended with entry `sequence`.
  void RemoveThrough(int64_t sequence);
  // Removes the remaining files, once a snapshot holds everything and no more entries will come.
  void RemoveAll();

 private:
  // The size of each file, by the number of its first entry.
  using Files = std::map<int64_t, int64_t>;

  absl::Status CheckHead(int64_t after, const Files& files);
  absl::Status WriteHead(int64_t newest);
  absl::Status KeepSpare() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FreeSpareLocked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status BeginFile() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<EntryWriter::Position> Write(const HashedEntry& entry, bool frees_space)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SyncForever();
  absl::Status AwaitSync() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void BreakLocked(const absl::Status& reason) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Directory& directory_;
  StorageStats& stats_;

  absl::Mutex mutex_;
  absl::CondVar written_;
  absl::CondVar sync_ended_;
  // The current file. It is null until it has its first entry.
  std::unique_ptr<EntryWriter> file_ ABSL_GUARDED_BY(mutex_);
  Files file_bytes_ ABSL_GUARDED_BY(mutex_);
  int64_t last_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t writes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t synced_writes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool has_spare_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status sync_failure_ ABSL_GUARDED_BY(mutex_);
  absl::Status broken_ ABSL_GUARDED_BY(mutex_);
  std::jthread syncer_;
};

inline constexpr std::string_view kLogFile = "log";
inline constexpr char kHeadFile[] = "head";
inline constexpr char kSpareFile[] = "spare";
inline constexpr int64_t kSpareBytes = 128 << 10;

}  // namespace sparseops
