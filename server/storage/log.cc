#include "server/storage/log.h"

#include <algorithm>
#include <chrono>

namespace sparseops {
namespace {

constexpr int64_t kLargeEntryBytes = 128 << 10;

absl::Status InDoubt(const absl::Status& cause) {
  return absl::UnavailableError(Cat("the change may or may not last: ", cause.message()));
}

}  // namespace

Log::Log(Directory& directory, StorageStats& stats)
    : directory_(directory), stats_(stats), syncer_([this] { SyncForever(); }) {}

Log::~Log() {
  const absl::MutexLock lock(&mutex_);
  stopping_ = true;
  written_.Signal();
}

absl::Status Log::CheckHead(int64_t after, const Files& files) {
  ASSIGN_OR_RETURN(EntryReader head, EntryReader::Open(directory_, kHeadFile));
  ASSIGN_OR_RETURN(Fields fields, head.Expect());
  const int64_t newest = fields.Int();
  if (newest <= after || files.contains(newest)) return absl::OkStatus();
  return absl::DataLossError(
      Cat(Quoted(directory_.PathOf(NumberedName(kLogFile, newest))), " is missing"));
}

absl::Status Log::Replay(int64_t after, absl::FunctionRef<absl::Status(int64_t, Fields)> apply) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, directory_.List());
  Files files;
  for (const std::string& name : names) {
    if (const auto first = NumberOf(kLogFile, name)) files[*first] = 0;
  }
  const auto exists = [&](std::string_view name) { return std::ranges::count(names, name) > 0; };
  if (exists(kHeadFile)) RETURN_IF_ERROR(CheckHead(after, files));
  int64_t last = after;
  for (auto& [first, bytes] : files) {
    if (first <= after) continue;
    const std::string name = NumberedName(kLogFile, first);
    if (first != last + 1) {
      return absl::DataLossError(Cat(Quoted(directory_.PathOf(name)), " does not follow record ",
                                     last, ": the log before it is damaged or missing"));
    }
    ASSIGN_OR_RETURN(EntryReader reader, EntryReader::Open(directory_, name));
    bytes = reader.size();
    stats_.log_bytes += bytes;
    while (true) {
      ASSIGN_OR_RETURN(std::optional<Fields> fields, reader.Next());
      if (!fields) break;
      if (const absl::Status status = apply(++last, *fields); !status.ok()) {
        return reader.InFile(Within(Cat("record ", last), status));
      }
    }
  }
  const absl::MutexLock lock(&mutex_);
  file_bytes_ = std::move(files);
  last_ = last;
  has_spare_ = exists(kSpareFile);
  return absl::OkStatus();
}

absl::Status Log::WriteHead() {
  const absl::MutexLock lock(&mutex_);
  return WriteHead(file_bytes_.empty() ? 0 : file_bytes_.rbegin()->first);
}

absl::Status Log::WriteHead(int64_t newest) {
  FileEntry head;
  head.Int(newest);
  return WriteEntryFile(directory_, kHeadFile, head);
}

absl::Status Log::KeepSpare() {
  if (has_spare_) return absl::OkStatus();
  const std::vector<std::byte> filling(kSpareBytes);
  FileEntry spare;
  spare.Array(filling);
  RETURN_IF_ERROR(WriteEntryFile(directory_, kSpareFile, spare));
  has_spare_ = true;
  return absl::OkStatus();
}

void Log::FreeSpare() {
  const absl::MutexLock lock(&mutex_);
  FreeSpareLocked();
}

void Log::FreeSpareLocked() {
  // Some file systems hand out freed blocks only after a sync.
  if (directory_.Remove(kSpareFile).ok()) directory_.Sync().IgnoreError();
  has_spare_ = false;
}

absl::Status Log::BeginFile() {
  ASSIGN_OR_RETURN(auto file, EntryWriter::Create(directory_, NumberedName(kLogFile, last_ + 1)));
  file_bytes_.try_emplace(last_ + 1);  // An empty file of that name may be there already.
  RETURN_IF_ERROR(file->Publish());
  RETURN_IF_ERROR(WriteHead(last_ + 1));
  file_ = std::move(file);
  return absl::OkStatus();
}

absl::StatusOr<EntryWriter::Position> Log::Write(const HashedEntry& entry, bool frees_space) {
  if (!frees_space) RETURN_IF_ERROR(KeepSpare());
  if (file_ == nullptr) RETURN_IF_ERROR(BeginFile());
  return file_->Append(entry);
}

absl::StatusOr<Log::Receipt> Log::Append(const FileEntry& entry, bool frees_space) {
  const HashedEntry hashed(entry);
  absl::ReleasableMutexLock lock(&mutex_);
  RETURN_IF_ERROR(broken_);
  absl::StatusOr<EntryWriter::Position> position = Write(hashed, frees_space);
  if (frees_space && absl::IsResourceExhausted(position.status())) {
    FreeSpareLocked();
    position = Write(hashed, frees_space);
  }
  stats_.refuses_changes = !position.ok();
  RETURN_IF_ERROR(position.status());
  const int64_t bytes = file_->size() - position->offset;
  file_bytes_.rbegin()->second += bytes;
  stats_.log_bytes += bytes;
  stats_.appended_bytes += bytes;
  ++writes_;
  written_.Signal();
  const Receipt receipt = {++last_, *position};
  lock.Release();
  // If no core is idle, the sync would otherwise begin only after the change has been applied.
  if (bytes >= kLargeEntryBytes) std::this_thread::yield();
  return receipt;
}

absl::Status Log::Void(const Receipt& receipt) {
  const absl::MutexLock lock(&mutex_);
  if (const absl::Status status = file_->Void(receipt.position); !status.ok()) {
    BreakLocked(status);
    return InDoubt(status);
  }
  ++writes_;
  written_.Signal();
  return AwaitSync();
}

absl::Status Log::Sync() {
  const absl::MutexLock lock(&mutex_);
  return AwaitSync();
}

absl::Status Log::AwaitSync() {
  for (const int64_t needed = writes_; synced_writes_ < needed; sync_ended_.Wait(&mutex_)) {
    if (!sync_failure_.ok()) return InDoubt(sync_failure_);
  }
  return absl::OkStatus();
}

// It stops at the first failure, because a second sync could report success for data that the
// system has already dropped.
void Log::SyncForever() {
  const absl::MutexLock lock(&mutex_);
  while (!stopping_ && sync_failure_.ok()) {
    if (synced_writes_ == writes_) {
      written_.Wait(&mutex_);
      continue;
    }
    const int64_t writes = writes_;
    EntryWriter& file = *file_;  // EndFile waits for this sync before it closes the file.
    const int64_t size = file.size();
    mutex_.Unlock();
    const auto start = std::chrono::steady_clock::now();
    const absl::Status status = file.Sync(size);
    stats_.sync_nanoseconds +=
        std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
    ++stats_.syncs;
    mutex_.Lock();
    sync_failure_ = status;
    if (status.ok()) {
      synced_writes_ = writes;
    } else {
      BreakLocked(status);
    }
    sync_ended_.SignalAll();
  }
}

void Log::Break(const absl::Status& reason) {
  const absl::MutexLock lock(&mutex_);
  BreakLocked(reason);
}

absl::Status Log::health() {
  const absl::MutexLock lock(&mutex_);
  return broken_;
}

void Log::BreakLocked(const absl::Status& reason) {
  stats_.refuses_changes = true;
  stats_.log_broken = true;
  broken_.Update(
      {absl::IsUnavailable(reason) ? reason.code() : absl::StatusCode::kFailedPrecondition,
       Cat("the server takes no changes until it is restarted: ", reason.message())});
}

absl::StatusOr<int64_t> Log::EndFile() {
  const absl::MutexLock lock(&mutex_);
  RETURN_IF_ERROR(broken_);
  RETURN_IF_ERROR(AwaitSync());
  file_.reset();
  return last_;
}

void Log::RemoveThrough(int64_t sequence) {
  Files ended;
  {
    const absl::MutexLock lock(&mutex_);
    while (!file_bytes_.empty() && file_bytes_.begin()->first <= sequence) {
      ended.insert(file_bytes_.extract(file_bytes_.begin()));
    }
  }
  for (const auto& [first, bytes] : ended) {
    // If this fails, the next start removes the file.
    directory_.Remove(NumberedName(kLogFile, first)).IgnoreError();
    stats_.log_bytes -= bytes;
  }
}

void Log::RemoveAll() {
  // The head may name one of these files, so it is rewritten first.
  if (WriteHead(0).ok()) RemoveThrough(INT64_MAX);
}

}  // namespace sparseops
