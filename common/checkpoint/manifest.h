// The manifest of an export. It is stored in the safetensors file's metadata, and holds each
// table's settings and the tensors that belong to it. docs/files.md describes the format.
#pragma once

#include <xxhash.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/checkpoint/checkpoint.h"
#include "sparseops/v1/table.pb.h"

namespace sparseops {

// Computes the XXH3-64 hash of bytes that arrive in pieces. It is not thread-safe.
class Checksum {
 public:
  Checksum() { XXH3_64bits_reset(state_.get()); }

  void Add(const void* data, size_t bytes) { XXH3_64bits_update(state_.get(), data, bytes); }
  // Returns the hash of the bytes so far, always as 16 digits.
  std::string Hex() const;

 private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(),
                                                                  XXH3_freeState};
};

struct ManifestTable {
  v1::TableHeader header;
  // The name and the checksum of the tensor that holds each of the header's columns.
  std::vector<std::string> tensors;
  std::vector<std::string> checksums;
  // The identity of the table that was exported. Files of release 0.3.0 have none.
  std::optional<uint64_t> origin;
};

Metadata ToMetadata(const std::vector<ManifestTable>& tables);
// Returns nothing if the metadata has no manifest, which means that the file is not an export.
absl::StatusOr<std::optional<std::vector<ManifestTable>>> FromMetadata(const Metadata& metadata);

}  // namespace sparseops
