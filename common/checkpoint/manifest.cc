#include "common/checkpoint/manifest.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <tuple>

namespace sparseops {
namespace {

using Json = nlohmann::json;

constexpr int kNewestVersion = 2;
constexpr char kManifestKey[] = "sparseops";
constexpr char kChecksumKey[] = "sparseops_checksum";

std::string ChecksumOf(const std::string& text) {
  Checksum checksum;
  checksum.Add(text.data(), text.size());
  return checksum.Hex();
}

// Returns the oldest format version that can hold the tables, so that earlier releases can read as
// many files as possible.
int VersionFor(const std::vector<ManifestTable>& tables) {
  const auto has_defaults = [](const auto& table) { return table.header.spec().has_defaults(); };
  return std::ranges::any_of(tables, has_defaults) ? 2 : 1;
}

// Throws a Json::exception if the text does not have the structure of a manifest.
absl::StatusOr<std::vector<ManifestTable>> ParseManifest(const std::string& text) {
  const Json manifest = Json::parse(
      text, [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) { return depth < 16; });
  if (const int version = manifest.at("format_version"); version < 1 || version > kNewestVersion) {
    return absl::FailedPreconditionError(Cat(
        "it has format version ", version, ", but this release reads only 1 to ", kNewestVersion));
  }
  std::vector<ManifestTable> tables;
  for (const Json& entry : manifest.at("tables")) {
    ManifestTable& table = tables.emplace_back();
    entry.at("tensors").get_to(table.tensors);
    entry.at("checksums").get_to(table.checksums);
    if (entry.contains("origin")) table.origin = entry.at("origin").get<uint64_t>();
    const bool parsed =
        google::protobuf::util::JsonStringToMessage(entry.at("header").dump(), &table.header).ok();
    if (!parsed || std::ssize(table.tensors) != table.header.columns_size() ||
        table.checksums.size() != table.tensors.size()) {
      return absl::DataLossError("a table in its manifest is malformed");
    }
  }
  return tables;
}

}  // namespace

std::string Checksum::Hex() const {
  return absl::StrCat(absl::Hex(XXH3_64bits_digest(state_.get()), absl::kZeroPad16));
}

Metadata ToMetadata(const std::vector<ManifestTable>& tables) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  Json manifest = {{"format_version", VersionFor(tables)}, {"tables", Json::array()}};
  for (const ManifestTable& table : tables) {
    std::string header;
    std::ignore = google::protobuf::util::MessageToJsonString(table.header, &header, options);
    manifest["tables"].push_back({{"header", Json::parse(header)},
                                  {"tensors", table.tensors},
                                  {"checksums", table.checksums}});
    if (table.origin) manifest["tables"].back()["origin"] = *table.origin;
  }
  const std::string text = manifest.dump();
  return {{kManifestKey, text}, {kChecksumKey, ChecksumOf(text)}};
}

absl::StatusOr<std::optional<std::vector<ManifestTable>>> FromMetadata(const Metadata& metadata) {
  const auto text = metadata.find(kManifestKey);
  const auto checksum = metadata.find(kChecksumKey);
  if (text == metadata.end() && checksum == metadata.end()) return std::nullopt;
  if (text == metadata.end() || checksum == metadata.end() ||
      ChecksumOf(text->second) != checksum->second) {
    return absl::DataLossError("it is corrupt: its manifest does not match its checksum");
  }
  try {
    return ParseManifest(text->second);
  } catch (const Json::exception& error) {
    return absl::DataLossError(Cat("its manifest is malformed: ", Quoted(error.what())));
  }
}

}  // namespace sparseops
