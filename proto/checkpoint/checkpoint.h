// Reading the files that models are saved in, a block of rows at a time.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/core/tensor.h"
#include "proto/checkpoint/input_file.h"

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
};

struct Checkpoint {
  std::filesystem::path path;
  std::vector<StoredTensor> tensors;
  std::map<std::string, std::string> metadata;

  // The 2-D float tensors, of which there must be at least one.
  absl::StatusOr<std::vector<const StoredTensor*>> Matrices() const;
  // The 2-D float tensor of that name; for an empty name, the only one.
  absl::StatusOr<const StoredTensor*> Matrix(std::string_view name) const;
};

// Opens a safetensors file, the index file of a sharded one, or a .npy file, whose one tensor is
// named after it. Every tensor is known to lie inside its file.
absl::StatusOr<Checkpoint> OpenCheckpoint(const std::filesystem::path& path);

}  // namespace sparseops
