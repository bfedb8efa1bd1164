#include "tests/fuzz/data_directory.h"

#include <cstring>

#include "server/storage/entry_file.h"
#include "tests/server/durability/history.h"
#include "tests/support/tensors.h"

namespace sparseops::fuzz {
namespace {

// This bit of a part's first byte says that the part is a whole file. The other bits say which
// file.
constexpr int kRaw = 0x80;

// The directory just after its snapshot, and after more changes have been logged.
struct Stages {
  std::shared_ptr<FaultyDisk> with_snapshot;
  std::shared_ptr<FaultyDisk> with_log;
};

const Stages& Original() {
  static const Stages stages = [] {
    const auto disk = std::make_shared<FaultyDisk>();
    const auto engine = Must(OpenEngine(disk));
    Stages stages;
    const History history = MakeHistory(1, 6, 2);
    for (size_t i = 0; i < history.size(); ++i) {
      Must(history[i](*engine));
      if (i != history.size() / 2 + 2) continue;
      Must(engine->Snapshot());
      stages.with_snapshot = disk->Copy();
    }
    Must(engine->AlterTable({"capped", {"max_rows"}, {.max_rows = 1}}));  // This logs evictions.
    stages.with_log = disk->Copy();
    return stages;
  }();
  return stages;
}

// The snapshot's fuzzer runs faster without a log.
const FaultyDisk& OriginalFor(Files files) {
  return *(files == Files::kLog ? Original().with_log : Original().with_snapshot);
}

std::vector<std::string> NamesOf(Files files) {
  std::vector<std::string> names = Must(OriginalFor(files).List());
  std::erase_if(names, [&](const std::string& name) {
    return name.starts_with("log") != (files == Files::kLog);
  });
  return names;
}

FileEntry ToEntry(std::string_view body) {
  FileEntry entry;
  for (int64_t word = 0; body.size() >= sizeof(word); body.remove_prefix(sizeof(word))) {
    std::memcpy(&word, body.data(), sizeof(word));
    entry.Int(word);
  }
  return entry;
}

Parts EntriesOf(FaultyDisk& disk, const std::string& name, char number) {
  Parts parts;
  EntryReader reader = Must(EntryReader::Open(disk, name));
  while (std::optional<Fields> fields = Must(reader.Next())) {
    std::string& part = parts.emplace_back(1, number);
    while (*fields) {
      const int64_t word = fields->Int();
      part.append(reinterpret_cast<const char*>(&word), sizeof(word));
    }
  }
  return parts;
}

void Overwrite(FaultyDisk& disk, std::span<const std::string> names, const Parts& parts) {
  std::map<std::string, std::unique_ptr<EntryWriter>> writers;
  for (const std::string& part : parts) {
    const std::string& name = names[(part[0] & (kRaw - 1)) % names.size()];
    if (part[0] & kRaw) {
      disk.Contents(name) = part.substr(1);
      continue;
    }
    if (!writers[name]) writers[name] = Must(EntryWriter::Create(disk, name));
    Must(writers[name]->Append(ToEntry(std::string_view(part).substr(1))));
  }
  for (const auto& [name, writer] : writers) Must(writer->Publish());
}

}  // namespace

std::vector<Parts> DirectorySeeds(Files files) {
  const std::shared_ptr<FaultyDisk> disk = OriginalFor(files).Copy();
  std::vector<Parts> seeds;
  char number = 0;
  for (const std::string& name : NamesOf(files)) {
    seeds.push_back({static_cast<char>(number | kRaw) + disk->Contents(name)});
    const Parts entries = EntriesOf(*disk, name, number++);
    seeds.push_back(entries);
    for (size_t i = 0; files == Files::kLog && i < entries.size(); ++i) {
      seeds.push_back({entries[i]});
    }
  }
  return seeds;
}

absl::Status RunDirectory(Files files, const Parts& parts) {
  static const std::vector<std::string> names = NamesOf(files);
  const std::shared_ptr<FaultyDisk> disk = OriginalFor(files).Copy();
  Overwrite(*disk, names, parts);
  const int64_t bytes = disk->Bytes();
  absl::StatusOr<std::unique_ptr<Engine>> engine = OpenEngine(disk);
  if (!engine.ok()) {
    if (disk->Bytes() != bytes) Require(absl::InternalError("a refused directory was changed"));
    return engine.status();
  }
  UseTables(**engine);
  return (*engine)->Close();
}

void Mutate(std::string& part, Random& random) { MutateWord(std::span(part).subspan(1), random); }

}  // namespace sparseops::fuzz
