// What an exported safetensors file says of itself, in its metadata. docs/files.md has the format.
#pragma once

#include <xxhash.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/core/tensor.h"
#include "sparseops/v1/table.pb.h"

namespace sparseops {

using Metadata = std::map<std::string, std::string>;

// XXH3-64 of a tensor's bytes, given piece by piece.
class Checksum {
 public:
  Checksum() { XXH3_64bits_reset(state_.get()); }

  void Add(const void* data, size_t bytes) { XXH3_64bits_update(state_.get(), data, bytes); }
  // Always 16 digits.
  std::string Hex() const;

 private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(),
                                                                  XXH3_freeState};
};

struct ManifestTable {
  v1::TableHeader header;
  // For each of its columns:
  std::vector<std::string> tensors;
  std::vector<std::string> checksums;
  // The identity of the table that was exported. Files of release 0.3.0 have none.
  std::optional<uint64_t> origin;
};

Metadata ToMetadata(const std::vector<ManifestTable>& tables);
// Nothing for a file that is not one of our exports.
absl::StatusOr<std::optional<std::vector<ManifestTable>>> FromMetadata(const Metadata& metadata);

}  // namespace sparseops
