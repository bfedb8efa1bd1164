// Fuzzes the files that tables are imported from. A part is a byte for its kind, and then its text.
#include <filesystem>
#include <fstream>

#include "absl/strings/str_replace.h"
#include "common/checkpoint/export_writer.h"
#include "common/checkpoint/shares.h"
#include "common/checkpoint/table_reader.h"
#include "common/wire/messages.h"
#include "server/preload.h"
#include "tests/fuzz/message_mutator.h"
#include "tests/server/durability/history.h"
#include "tests/support/tensors.h"

namespace sparseops::fuzz {
namespace {

namespace fs = std::filesystem;

// The kinds of part. Except in a whole file, lengths and checksums are filled in correctly, so that
// the parsers get past them.
enum Kind : char {
  kFile,
  kNpyHeader,
  kSafetensorsHeader,
  kManifest,     // for the safetensors header
  kTableHeader,  // a v1::TableHeader, which ExportWriter makes into a file
  kData,         // for any of the headers
  kIndex,        // which may name the file as "part"
  kKinds,
};

MessageMutator mutator;

// The folder for the files, which is removed at exit.
const fs::path& Folder() {
  static const struct Temporary {
    ~Temporary() { fs::remove_all(path); }
    fs::path path = fs::temp_directory_path() / Cat("sparseops-fuzz-", getpid());
  } folder;
  return folder.path;
}

template <typename T>
std::string BytesOf(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::string Npy(const std::string& header) {
  return "\x93NUMPY" + BytesOf<uint16_t>(1) + BytesOf<uint16_t>(header.size()) + header;
}

std::string Safetensors(std::string header, const std::string& manifest) {
  if (!manifest.empty()) {
    Checksum checksum;
    checksum.Add(manifest.data(), manifest.size());
    header.insert(1, Cat(R"("__metadata__":{"sparseops":")",
                         absl::StrReplaceAll(manifest, {{"\\", "\\\\"}, {"\"", "\\\""}}),
                         R"(","sparseops_checksum":")", checksum.Hex(), R"("},)"));
  }
  return BytesOf(header.size()) + header;
}

// Fills the columns from `data`, and then with zeros.
absl::Status WriteExport(const fs::path& path, const std::string& wire, std::string_view data) {
  v1::TableHeader header;
  if (!header.ParseFromString(wire)) return Invalid("not a header");
  ASSIGN_OR_RETURN(const api::TableHeader checked, FromWire(header));
  std::vector<NamedTensor> columns;
  for (const auto& [name, dtype, shape] : checked.columns) {
    if (Must(ByteSize(dtype, shape)) > 64 << 10) return Invalid("too large to write");
    const Tensor tensor = Must(Tensor::Allocate(dtype, shape));
    auto* const bytes = static_cast<char*>(tensor.data());
    std::fill_n(bytes, tensor.bytes(), 0);
    data.remove_prefix(data.copy(bytes, tensor.bytes()));
    columns.push_back({name, tensor});
  }
  ASSIGN_OR_RETURN(const auto writer, ExportWriter::Create(path, {&header, 1}));
  RETURN_IF_ERROR(writer->Append(0, columns));
  return writer->Finish();
}

// Writes the files that the parts describe, and returns the one to open.
absl::StatusOr<fs::path> WriteFiles(const Parts& parts) {
  std::array<std::string, kKinds> text;
  for (const std::string& part : parts) text[uint8_t(part[0]) % kKinds] = part.substr(1);
  const fs::path file = Folder() / "part";
  if (!text[kTableHeader].empty()) {
    RETURN_IF_ERROR(WriteExport(file, text[kTableHeader], text[kData]));
  } else if (!text[kSafetensorsHeader].empty()) {
    std::ofstream(file) << Safetensors(text[kSafetensorsHeader], text[kManifest]) << text[kData];
  } else if (!text[kNpyHeader].empty()) {
    std::ofstream(file) << Npy(text[kNpyHeader]) << text[kData];
  } else {
    std::ofstream(file) << text[kFile];
  }
  if (text[kIndex].empty()) return file;
  std::ofstream(Folder() / "index.json") << text[kIndex];
  return Folder() / "index.json";
}

// Does what a client does with a file before a server has seen its header.
absl::Status SplitAmongShards(const fs::path& path) {
  ASSIGN_OR_RETURN(TableReader reader, TableReader::Open(path, ""));
  reader.DropSlots();
  std::ignore = ShareOf(reader.header(), {1, 2});
  ASSIGN_OR_RETURN(const std::vector<NamedTensor> block, reader.Next());
  return block.empty() ? absl::OkStatus() : BlockSplitter(reader.header(), 2).Split(block).status();
}

std::string Contents(const fs::path& path) {
  return {std::istreambuf_iterator<char>(std::ifstream(path).rdbuf()), {}};
}

std::string Part(Kind kind, const std::string& text) { return char{kind} + text; }

// Adds a table's export to the seeds, in each form that an input can take.
void AddExport(const Engine& engine, std::string_view name, std::vector<Parts>& seeds) {
  Export cut = Must(engine.BeginExport({&name, 1}, TableCut::Content::kEverything));
  v1::TableHeader header;
  ToWire(cut.headers()[0], header);
  mutator.Learn(header);
  std::map<std::string, std::string> columns;
  while (const std::optional<api::TableBlock> block = Must(cut.Next())) {
    for (const auto& [column, tensor] : block->columns) {
      columns[column].append(static_cast<const char*>(tensor.data()), tensor.bytes());
    }
  }
  std::string data;
  for (const auto& column : header.columns()) data += columns[column.name()];
  seeds.push_back({Part(kTableHeader, header.SerializeAsString()), Part(kData, data)});

  const fs::path path = Must(WriteFiles(seeds.back()));
  const std::string file = Contents(path);
  seeds.push_back({Part(kFile, file)});

  const size_t data_start = file.size() - data.size();
  const size_t tensors = file.find("},", file.find("sparseops_checksum")) + 2;
  seeds.push_back({Part(kSafetensorsHeader, "{" + file.substr(tensors, data_start - tensors)),
                   Part(kManifest, Must(OpenCheckpoint(path)).metadata.at("sparseops")),
                   Part(kData, file.substr(data_start))});
}

}  // namespace

std::vector<Parts> Seeds() {
  google::protobuf::SetLogHandler(nullptr);
  fs::create_directory(Folder());
  std::vector<Parts> seeds;
  const std::string data(48, '\x3c');
  for (const char* header : {"{'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }",
                             "{'descr': '>f8', 'fortran_order': True, 'shape': (3L, 2L), }",
                             "{'descr': '<f2', 'fortran_order': True, 'shape': (24, 1), }"}) {
    seeds.push_back({Part(kNpyHeader, header), Part(kData, data)});
    seeds.push_back({Part(kFile, Npy(header) + data)});
  }
  const std::string header = R"({"__metadata__":{"format":"pt"},)"
                             R"("a":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]},)"
                             R"("b":{"dtype":"BF16","shape":[4,2],"data_offsets":[24,40]},)"
                             R"("c":{"dtype":"I64","shape":[1],"data_offsets":[40,48]}})";
  std::ofstream(Folder() / "other")
      << Safetensors(R"({"d":{"dtype":"F16","shape":[6,4],"data_offsets":[0,48]}})", "") << data;
  seeds.push_back({Part(kSafetensorsHeader, header), Part(kData, data)});
  seeds.push_back({Part(kFile, Safetensors(header, "") + data)});
  seeds.push_back({Part(kIndex, R"({"metadata":{},"weight_map":{"a":"part","d":"other"}})"),
                   Part(kSafetensorsHeader, header), Part(kData, data)});

  const auto engine = Must(OpenEngine());
  for (const auto& change : MakeHistory(1, 6, 1)) Must(change(*engine));
  Must(engine->CreateTable({"packed", {.dim = 6, .rows = 3, .dtype = "int4"}}));
  for (const TablePtr& table : engine->AllTables()) AddExport(*engine, table->name(), seeds);
  return seeds;
}

absl::Status Run(const Parts& parts) {
  ASSIGN_OR_RETURN(const std::string path, WriteFiles(parts));
  SplitAmongShards(path).IgnoreError();
  // Each preload replaces the tables of the one before.
  static const std::unique_ptr<Engine> engine = Must(OpenEngine());
  RETURN_IF_ERROR(PreloadTables(*engine, {&path, 1}, [] { return false; }));
  UseTables(*engine);
  return absl::OkStatus();
}

void Mutate(std::string& part, Random& random) {
  const int kind = uint8_t(part[0]) % kKinds;
  if (v1::TableHeader header; kind == kTableHeader && header.ParseFromString(part.substr(1))) {
    mutator.Mutate(header, random);
    part = part[0] + header.SerializeAsString();
  } else if (kind == kData) {
    MutateWord(std::span(part).subspan(1), random);
  } else if (const size_t at = part.find_first_of("0123456789", 1 + random() % part.size());
             at != part.npos && OneIn(2, random)) {
    part.replace(at, part.find_first_not_of("0123456789", at) - at, Cat(EdgeValue(random)));
  } else {
    MutateBytes(part);
  }
}

}  // namespace sparseops::fuzz
