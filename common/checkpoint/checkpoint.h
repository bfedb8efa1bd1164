// Reading the files that models are saved in, a block of rows at a time.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/checkpoint/input_file.h"
#include "kernels/core/tensor.h"

namespace sparseops {

struct StoredTensor {
  std::string name;
  std::string stored_dtype;    // as the file spells it
  std::optional<DType> dtype;  // if it is one of ours
  Shape shape;
  std::shared_ptr<const InputFile> file;
  int64_t offset = 0;
  bool column_major = false;
  bool big_endian = false;

  // Rows [first, first + count) of a 1-D or 2-D tensor with a dtype: row-major, little-endian.
  absl::StatusOr<Tensor> ReadRows(int64_t first, int64_t count) const;

  // Whether it is int32, int64 or uint64.
  bool HoldsKeys() const {
    return stored_dtype == "U64" || (dtype && kIndexTypes.contains(*dtype));
  }
};

struct Checkpoint {
  std::filesystem::path path;
  std::vector<StoredTensor> tensors;
  std::map<std::string, std::string> metadata;
};

// Opens a safetensors file, the index file of a sharded one, or a .npy file, whose one tensor is
// named after it. Every tensor is known to lie inside its file.
absl::StatusOr<Checkpoint> OpenCheckpoint(const std::filesystem::path& path);

}  // namespace sparseops
