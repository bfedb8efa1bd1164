// Parses the safetensors format. A file has the length of its header, the header as JSON, and then
// the data of each tensor without gaps.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "common/checkpoint/formats.h"

namespace sparseops {
namespace {

using Json = nlohmann::json;

std::optional<DType> ParseTypeName(std::string_view text) {
  const auto* name = std::ranges::find(kSafetensorsTypes, text);
  if (name == std::end(kSafetensorsTypes)) return std::nullopt;
  return kDTypes[name - kSafetensorsTypes];
}

absl::StatusOr<Json> ReadObject(const InputFile& file, int64_t offset, uint64_t bytes) {
  if (bytes > kMaxSafetensorsHeaderBytes)
    return file.Damaged("its header claims ", bytes, " bytes");
  ASSIGN_OR_RETURN(const std::string text, file.ReadText(offset, static_cast<int64_t>(bytes)));
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  // The parser takes a NUL for the end of the text.
  if (!json.is_object() || text.find('\0') != std::string::npos) {
    return file.Damaged(offset == 0 ? "it" : "its header", " is not a JSON object in UTF-8");
  }
  return json;
}

// Returns the list of sizes under `key`, or nothing if it is absent or malformed.
std::optional<Shape> ReadSizes(const Json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) return std::nullopt;
  Shape sizes;
  for (const Json& size : *list) {
    if (!size.is_number_unsigned() || size.get<uint64_t>() > INT64_MAX / 2) return std::nullopt;
    sizes.push_back(size.get<int64_t>());
  }
  return sizes;
}

// Opens one of the files that an index names.
absl::StatusOr<Checkpoint> OpenPart(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const InputFile> file, InputFile::Open(path));
  ASSIGN_OR_RETURN(const Format format, FormatOf(*file));
  if (format == Format::kSafetensors) return OpenSafetensors(file);
  return Invalid(Quoted(path.native()), " is not a safetensors file");
}

}  // namespace

absl::StatusOr<Checkpoint> OpenSafetensors(const std::shared_ptr<const InputFile>& file) {
  uint64_t header_bytes = 0;
  RETURN_IF_ERROR(file->Read(0, sizeof(header_bytes), &header_bytes));
  ASSIGN_OR_RETURN(const Json header, ReadObject(*file, sizeof(header_bytes), header_bytes));
  const auto data_start = static_cast<int64_t>(sizeof(header_bytes) + header_bytes);

  Checkpoint checkpoint = {file->path()};
  std::vector<std::pair<int64_t, int64_t>> extents;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") {
      for (const auto& [key, value] : entry.items()) {
        if (value.is_string()) checkpoint.metadata[key] = value.get<std::string>();
      }
      continue;
    }
    const auto dtype = entry.find("dtype");
    const std::optional<Shape> shape = ReadSizes(entry, "shape");
    const std::optional<Shape> extent = ReadSizes(entry, "data_offsets");
    if (dtype == entry.end() || !dtype->is_string() || !shape || !extent || extent->size() != 2 ||
        extent->front() > extent->back()) {
      return file->Damaged("the header of tensor ", Quoted(name), " is malformed");
    }
    const auto [begin, end] = extents.emplace_back(extent->front(), extent->back());
    StoredTensor tensor = {.name = name,
                           .stored_dtype = dtype->get<std::string>(),
                           .shape = *shape,
                           .file = file,
                           .offset = data_start + begin};
    if (shape->size() <= kMaxRank) tensor.dtype = ParseTypeName(tensor.stored_dtype);
    const std::optional<DType> read_as =
        tensor.stored_dtype == "U64" ? DType::kInt64 : tensor.dtype;
    if (read_as && ByteSize(*read_as, *shape).value_or(-1) != end - begin) {
      return file->Damaged("tensor ", Quoted(name), " has ", end - begin,
                           " bytes, which does not fit ", tensor.stored_dtype, " of shape ",
                           *shape);
    }
    checkpoint.tensors.push_back(std::move(tensor));
  }

  std::ranges::sort(extents);
  int64_t covered = 0;
  for (const auto& [begin, end] : extents) {
    if (begin != covered) return file->Damaged("its tensors overlap or leave a gap at ", covered);
    covered = end;
  }
  RETURN_IF_ERROR(file->CheckEndsAt(data_start + covered, "its last tensor"));
  return checkpoint;
}

absl::StatusOr<Checkpoint> OpenSafetensorsIndex(const InputFile& file) {
  ASSIGN_OR_RETURN(const Json index, ReadObject(file, 0, file.size()));
  const auto weight_map = index.find("weight_map");
  if (weight_map == index.end() || !weight_map->is_object()) {
    return Invalid(file.quoted_path(), " is not an index: it has no weight_map");
  }
  std::map<std::string, std::set<std::string>> names_in_part;
  for (const auto& [name, part] : weight_map->items()) {
    if (!part.is_string() || part.get<std::string>().find('/') != std::string::npos) {
      return file.Damaged("the part of tensor ", Quoted(name), " is not a file beside the index");
    }
    names_in_part[part.get<std::string>()].insert(name);
  }
  Checkpoint checkpoint = {file.path()};
  std::map<std::string, std::string> part_of_tensor;
  for (auto& [part_name, names] : names_in_part) {
    ASSIGN_OR_RETURN(Checkpoint part, Within(Cat("the index ", file.quoted_path()),
                                             OpenPart(file.path().parent_path() / part_name)));
    // As in Transformers, a part's tensors count whether or not the index lists them.
    for (StoredTensor& tensor : part.tensors) {
      if (const auto [other, is_new] = part_of_tensor.emplace(tensor.name, part_name); !is_new) {
        return file.Damaged("tensor ", Quoted(tensor.name), " is in both ", Quoted(other->second),
                            " and ", Quoted(part_name));
      }
      names.erase(tensor.name);
      checkpoint.tensors.push_back(std::move(tensor));
    }
    if (!names.empty()) {
      return file.Damaged("its part ", Quoted(part_name), " lacks tensor ", Quoted(*names.begin()));
    }
  }
  return checkpoint;
}

}  // namespace sparseops
