#include "common/checkpoint/table_reader.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "common/checkpoint/formats.h"

namespace sparseops {
namespace {

int64_t EntryBytes(const StoredTensor& tensor) {
  return SizeOf(*tensor.dtype) * (tensor.shape.size() == 2 ? tensor.shape[1] : 1);
}

bool Matches(const StoredTensor& tensor, const v1::TableHeader::Column& column) {
  return tensor.dtype && static_cast<int>(*tensor.dtype) == column.dtype() &&
         std::ranges::equal(tensor.shape, column.shape()) &&
         (tensor.shape.size() == 1 || tensor.shape.size() == 2);
}

void ListSkipped(const Checkpoint& checkpoint, std::span<const StoredMatrix> matrices,
                 std::vector<std::string>* skipped) {
  if (skipped == nullptr) return;
  std::set<const StoredTensor*> used;
  for (const StoredMatrix& matrix : matrices) used.insert({matrix.rows, matrix.keys});
  skipped->clear();
  for (const StoredTensor& tensor : checkpoint.tensors) {
    if (!used.contains(&tensor)) skipped->push_back(tensor.name);
  }
}

}  // namespace

v1::TableHeader MatrixHeader(const std::string& name, DType dtype, int64_t rows, int64_t dim) {
  v1::TableHeader header;
  header.set_name(name);
  v1::TableSpec& spec = *header.mutable_spec();
  spec.set_rows(rows);
  spec.set_dim(dim);
  spec.set_dtype(ToString(dtype == DType::kFloat64 ? DType::kFloat32 : dtype));
  v1::TableHeader::Column& column = *header.add_columns();
  column.set_name("rows");
  column.set_dtype(static_cast<v1::DataType>(dtype));
  column.add_shape(rows);
  column.add_shape(dim);
  return header;
}

void AddKeys(v1::TableHeader& header) {
  v1::TableHeader::Column& column = *header.add_columns();
  column.set_name("keys");
  column.set_dtype(v1::DATA_TYPE_INT64);
  column.add_shape(header.spec().rows());
  header.mutable_spec()->clear_rows();
}

TableReader TableReader::OfMatrix(const StoredMatrix& matrix) {
  const StoredTensor& rows = *matrix.rows;
  TableReader reader;
  reader.header_ = MatrixHeader(rows.name, *rows.dtype, rows.shape[0], rows.shape[1]);
  reader.sources_.push_back({"rows", rows});
  if (matrix.keys == nullptr) return reader;
  AddKeys(reader.header_);
  StoredTensor keys = *matrix.keys;
  keys.dtype = keys.dtype.value_or(DType::kInt64);  // a uint64 is the int64 with the same bits
  reader.sources_.push_back({"keys", std::move(keys)});
  return reader;
}

absl::StatusOr<std::optional<std::vector<TableReader>>> TableReader::OfExport(
    const Checkpoint& checkpoint) {
  const std::string file = Quoted(checkpoint.path.native());
  ASSIGN_OR_RETURN(const auto manifest, Within(file, FromMetadata(checkpoint.metadata)));
  if (!manifest) return std::nullopt;
  std::map<std::string_view, const StoredTensor*> by_name;
  for (const StoredTensor& tensor : checkpoint.tensors) by_name[tensor.name] = &tensor;
  std::vector<TableReader> readers;
  for (const ManifestTable& table : *manifest) {
    TableReader& reader = readers.emplace_back(TableReader());
    reader.header_ = table.header;
    reader.origin_ = table.origin;
    for (int i = 0; i < table.header.columns_size(); ++i) {
      const StoredTensor* stored = by_name[table.tensors[i]];
      if (stored == nullptr || !Matches(*stored, table.header.columns(i))) {
        return absl::DataLossError(Cat(file, ": it is corrupt: tensor ", Quoted(table.tensors[i]),
                                       " is missing, or differs from the manifest"));
      }
      reader.sources_.push_back({table.header.columns(i).name(), *stored, table.checksums[i]});
      by_name.erase(table.tensors[i]);
    }
  }
  if (!by_name.empty()) {
    return absl::DataLossError(Cat(file, ": tensor ", Quoted(by_name.begin()->first),
                                   " is not in its manifest; save an edited export without its ",
                                   "metadata"));
  }
  return readers;
}

absl::StatusOr<std::optional<TableReader>> TableReader::OfVectors(const std::filesystem::path& path,
                                                                  std::vector<std::string>* skipped,
                                                                  const VectorOptions& options) {
  ASSIGN_OR_RETURN(const auto file, InputFile::Open(path));
  ASSIGN_OR_RETURN(const Format format, FormatOf(*file));
  if (format != Format::kVectors) {
    if (!options.given()) return std::nullopt;
    return Invalid("ids and header are for files of ids and vectors, not ", Quoted(path.native()));
  }
  ASSIGN_OR_RETURN(VectorReader vectors, VectorReader::Open(file, options));
  if (skipped != nullptr) *skipped = vectors.layout().skipped;
  TableReader reader;
  reader.header_ = MatrixHeader(path.stem(), DType::kFloat32, vectors.rows(), vectors.layout().dim);
  AddKeys(reader.header_);
  reader.vectors_ = std::move(vectors);
  return reader;
}

absl::StatusOr<std::vector<TableReader>> TableReader::OpenAll(const std::filesystem::path& path,
                                                              std::vector<std::string>* skipped,
                                                              const VectorOptions& options) {
  std::vector<TableReader> readers;
  ASSIGN_OR_RETURN(auto vectors, OfVectors(path, skipped, options));
  if (vectors) {
    readers.push_back(*std::move(vectors));
    return readers;
  }
  ASSIGN_OR_RETURN(const Checkpoint checkpoint, OpenCheckpoint(path));
  ASSIGN_OR_RETURN(auto exported, OfExport(checkpoint));
  if (exported) return *std::move(exported);
  ASSIGN_OR_RETURN(const std::vector<StoredMatrix> matrices, AllMatrices(checkpoint));
  ListSkipped(checkpoint, matrices, skipped);
  readers.reserve(matrices.size());
  for (const StoredMatrix& matrix : matrices) readers.push_back(OfMatrix(matrix));
  return readers;
}

absl::StatusOr<TableReader> TableReader::Open(const std::filesystem::path& path,
                                              std::string_view name,
                                              std::vector<std::string>* skipped,
                                              const VectorOptions& options) {
  ASSIGN_OR_RETURN(auto vectors, OfVectors(path, skipped, options));
  if (vectors) {
    if (name.empty()) return *std::move(vectors);
    return Invalid(Quoted(path.native()), " has ids and vectors, and no tensor ", Quoted(name));
  }
  ASSIGN_OR_RETURN(const Checkpoint checkpoint, OpenCheckpoint(path));
  ASSIGN_OR_RETURN(auto exported, OfExport(checkpoint));
  if (!exported) {
    ASSIGN_OR_RETURN(const StoredMatrix matrix, FindMatrix(checkpoint, name));
    if (name.empty()) ListSkipped(checkpoint, {&matrix, 1}, skipped);
    return OfMatrix(matrix);
  }
  std::string names;
  for (TableReader& reader : *exported) {
    if (name.empty() ? exported->size() == 1 : reader.header_.name() == name) {
      return std::move(reader);
    }
    if (names.size() < 500) names += Cat(names.empty() ? "" : ", ", Quoted(reader.header_.name()));
  }
  const std::string file = Quoted(path.native());
  if (name.empty()) return Invalid("name one table of ", file, "; it has ", names);
  return absl::NotFoundError(Cat(file, " has no table ", Quoted(name), "; it has ", names));
}

void TableReader::DropSlots() {
  for (int i = header_.columns_size() - 1; i >= 0; --i) {
    const v1::TableHeader::Column& column = header_.columns(i);
    if (column.name() == "rows" || column.dtype() != v1::DATA_TYPE_FLOAT32) continue;
    header_.mutable_columns()->DeleteSubrange(i, 1);
    sources_.erase(sources_.begin() + i);
  }
  header_.set_step(0);
}

absl::StatusOr<Block> TableReader::NextOf(bool candidates) {
  std::vector<Source*> sources;
  int64_t entry_bytes = 0;
  int64_t left = INT64_MAX;
  for (Source& source : sources_) {
    if ((source.column == "candidates") != candidates) continue;
    sources.push_back(&source);
    entry_bytes += EntryBytes(source.stored);
    left = std::min(left, source.stored.shape[0] - source.position);
  }
  Block block;
  const int64_t count = std::min(left, EntriesPerBlock(entry_bytes));
  if (count == 0) return block;
  for (Source* source : sources) {
    ASSIGN_OR_RETURN(Tensor entries, source->stored.ReadRows(source->position, count));
    source->position += count;
    if (!source->expected_checksum.empty()) source->checksum.Add(entries.data(), entries.bytes());
    if (source->column == "keys" && entries.dtype() == DType::kInt32) {
      ASSIGN_OR_RETURN(entries, AsInt64("keys", entries));
    }
    block.push_back({source->column, entries});
  }
  return block;
}

absl::Status TableReader::Explain(const absl::Status& status) const {
  constexpr std::string_view kPhrase = "the row of key ";
  const std::string message(status.message());
  const size_t found = message.rfind(kPhrase);
  if (!vectors_ || !absl::IsInvalidArgument(status) || found == std::string::npos) return status;
  int64_t key = 0;
  std::from_chars(&message[found + kPhrase.size()], message.data() + message.size(), key);
  const absl::StatusOr<std::string> place = vectors_->Locate(key);
  if (!place.ok()) return status;
  absl::Status explained = Invalid(message, "; its id is ", *place);
  status.ForEachPayload(
      [&](auto url, const absl::Cord& value) { explained.SetPayload(url, value); });
  return explained;
}

absl::StatusOr<Block> TableReader::Next() {
  if (vectors_) return vectors_->Next();
  for (const bool candidates : {false, true}) {
    ASSIGN_OR_RETURN(Block block, NextOf(candidates));
    if (!block.empty()) return block;
  }
  for (const Source& source : sources_) {
    const InputFile& file = *source.stored.file;
    RETURN_IF_ERROR(file.CheckUnchanged());
    if (!source.expected_checksum.empty() && source.checksum.Hex() != source.expected_checksum) {
      return file.Damaged("it is corrupt: tensor ", Quoted(source.stored.name),
                          " does not match its checksum");
    }
  }
  return Block();
}

}  // namespace sparseops
