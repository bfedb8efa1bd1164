#include "server/storage/entry_file.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <charconv>
#include <random>

#include "absl/strings/str_format.h"

namespace sparseops {
namespace {

constexpr uint64_t kMagic = 0x706f'6573'7261'7073;  // "sparseop"

struct Header {
  uint64_t magic = kMagic;
  int64_t version = kFormatVersion;
  uint64_t salt;
  int64_t synced_size;
  uint64_t checksum;

  uint64_t Checksum() const { return XXH3_64bits(this, offsetof(Header, checksum)); }
};

struct Frame {
  int64_t size;
  uint64_t checksum;
};

constexpr int64_t kHeaderBytes = sizeof(Header);
constexpr int64_t kFrameBytes = sizeof(Frame);

template <typename T>
std::span<std::byte> BytesOf(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

template <typename T>
absl::Status WriteValue(File& file, int64_t offset, T value) {
  const Bytes bytes = BytesOf(value);
  return file.Write(offset, {&bytes, 1});
}

uint64_t Hash(std::span<const Bytes> pieces) {
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_64bits_reset(&state);
  for (const Bytes piece : pieces) XXH3_64bits_update(&state, piece.data(), piece.size());
  return XXH3_64bits_digest(&state);
}

uint64_t ChecksumOf(uint64_t hash, std::string_view name, uint64_t salt, int64_t offset) {
  const uint64_t parts[] = {hash, XXH3_64bits(name.data(), name.size()), salt,
                            static_cast<uint64_t>(offset)};
  return XXH3_64bits(parts, sizeof(parts));
}

uint64_t NewSalt() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

}  // namespace

std::string NumberedName(std::string_view kind, int64_t number) {
  return Cat(kind, absl::StrFormat("-%020d", number));
}

std::optional<int64_t> NumberOf(std::string_view kind, std::string_view name) {
  int64_t number = -1;
  std::from_chars(name.data() + std::min(kind.size() + 1, name.size()), name.end(), number);
  if (number < 0 || name != NumberedName(kind, number)) return std::nullopt;
  return number;
}

HashedEntry::HashedEntry(const FileEntry& entry)
    : pieces(entry.Pieces()), size(entry.size()), hash(Hash(pieces)) {}

EntryWriter::EntryWriter(Directory& directory, std::string name, std::unique_ptr<File> file)
    : directory_(directory),
      name_(std::move(name)),
      file_(std::move(file)),
      salt_(NewSalt()),
      size_(kHeaderBytes) {}

absl::StatusOr<std::unique_ptr<EntryWriter>> EntryWriter::Create(Directory& directory,
                                                                 std::string name) {
  ASSIGN_OR_RETURN(std::unique_ptr<File> file, directory.Create(Cat(name, kUnpublished)));
  return std::unique_ptr<EntryWriter>(new EntryWriter(directory, std::move(name), std::move(file)));
}

EntryWriter::~EntryWriter() {
  // If this fails, the next start removes the file.
  if (!published_) directory_.Remove(Cat(name_, kUnpublished)).IgnoreError();
}

absl::Status EntryWriter::WriteHeader(int64_t synced_size) {
  Header header = {.salt = salt_, .synced_size = synced_size};
  header.checksum = header.Checksum();
  return WriteValue(*file_, 0, header);
}

absl::StatusOr<EntryWriter::Position> EntryWriter::Append(const HashedEntry& entry) {
  Frame frame = {entry.size, ChecksumOf(entry.hash, name_, salt_, size_)};
  std::vector<Bytes> pieces = {BytesOf(frame)};
  pieces.insert(pieces.end(), entry.pieces.begin(), entry.pieces.end());
  RETURN_IF_ERROR(file_->Write(size_, pieces));
  return Position{std::exchange(size_, size_ + kFrameBytes + frame.size), frame.checksum};
}

absl::Status EntryWriter::Void(Position position) {
  return WriteValue(*file_, position.offset + offsetof(Frame, checksum), ~position.checksum);
}

absl::Status EntryWriter::Sync(int64_t size) {
  RETURN_IF_ERROR(file_->Sync());
  // If this fails, the header keeps a smaller size, which is still true.
  WriteHeader(size).IgnoreError();
  return absl::OkStatus();
}

absl::Status EntryWriter::Publish(bool sync) {
  RETURN_IF_ERROR(WriteHeader(size_));
  if (sync) RETURN_IF_ERROR(file_->Sync());
  RETURN_IF_ERROR(directory_.Rename(Cat(name_, kUnpublished), name_));
  published_ = true;
  return sync ? directory_.Sync() : absl::OkStatus();
}

absl::Status WriteEntryFile(Directory& directory, std::string name, const FileEntry& entry) {
  ASSIGN_OR_RETURN(const auto file, EntryWriter::Create(directory, std::move(name)));
  RETURN_IF_ERROR(file->Append(entry));
  return file->Publish();
}

absl::StatusOr<EntryReader> EntryReader::Open(Directory& directory, const std::string& name) {
  EntryReader reader;
  reader.name_ = name;
  reader.path_ = directory.PathOf(name);
  ASSIGN_OR_RETURN(reader.file_, directory.Open(name));
  ASSIGN_OR_RETURN(reader.size_, reader.file_->Size());
  Header header = {.magic = 0};
  if (reader.size_ >= kHeaderBytes) RETURN_IF_ERROR(reader.file_->Read(0, BytesOf(header)));
  if (header.magic != kMagic || header.checksum != header.Checksum()) {
    return reader.InFile(absl::DataLossError("it is damaged in its header"));
  }
  if (header.version < 1 || header.version > kFormatVersion) {
    return reader.InFile(absl::FailedPreconditionError(
        Cat("it has format version ", header.version, ", but this release reads versions 1 to ",
            kFormatVersion, "; use the release that wrote it")));
  }
  reader.version_ = header.version;
  reader.salt_ = header.salt;
  reader.synced_size_ = header.synced_size;
  reader.offset_ = kHeaderBytes;
  return reader;
}

absl::StatusOr<std::optional<Fields>> EntryReader::ReadEntry() {
  const int64_t left = size_ - offset_ - kFrameBytes;
  Frame frame = {};
  if (left >= 0) RETURN_IF_ERROR(file_->Read(offset_, BytesOf(frame)));
  if (frame.size < 0 || frame.size > left || frame.size % 8 != 0) return std::nullopt;
  buffer_.clear();  // Growing then copies nothing.
  buffer_.resize(frame.size / 8);
  const std::span<std::byte> space = std::as_writable_bytes(std::span(buffer_));
  RETURN_IF_ERROR(file_->Read(offset_ + kFrameBytes, space));
  const Bytes bytes = space;
  const uint64_t checksum = ChecksumOf(Hash({&bytes, 1}), name_, salt_, offset_);
  if (frame.checksum != checksum && frame.checksum != ~checksum) return std::nullopt;
  offset_ += kFrameBytes + frame.size;
  return Fields(frame.checksum == checksum ? bytes : Bytes(), version_);
}

absl::StatusOr<std::optional<Fields>> EntryReader::Next() {
  ASSIGN_OR_RETURN(const std::optional<Fields> fields, ReadEntry());
  if (fields || offset_ >= synced_size_) return fields;
  return InFile(absl::DataLossError(Cat("it is damaged in the record at byte ", offset_)));
}

absl::StatusOr<Fields> EntryReader::Expect() {
  ASSIGN_OR_RETURN(const std::optional<Fields> fields, Next());
  if (!fields) return InFile(absl::DataLossError("it ends too soon"));
  return *fields;
}

}  // namespace sparseops
