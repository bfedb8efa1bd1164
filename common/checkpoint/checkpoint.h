// Opens safetensors and .npy files, and reads their tensors a few rows at a time.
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

// The text entries of a safetensors file's "__metadata__".
using Metadata = std::map<std::string, std::string>;

// Describes a tensor in a file, and keeps that file open. Several threads may read it at once.
struct StoredTensor {
  std::string name;
  std::string stored_dtype;    // as the file spells it
  std::optional<DType> dtype;  // absent if sparseops has no such dtype
  Shape shape;
  std::shared_ptr<const InputFile> file;
  int64_t offset = 0;  // of its data in the file
  bool column_major = false;
  bool big_endian = false;

  // Returns the rows [first, first + count) in row-major order and little-endian. The tensor must
  // have a `dtype` and at least one dim, and at most two dims if it is column-major.
  absl::StatusOr<Tensor> ReadRows(int64_t first, int64_t count) const;

  // Whether its elements can be keys, which means that they are int32, int64 or uint64.
  bool HoldsKeys() const {
    return stored_dtype == "U64" || (dtype && kIndexTypes.contains(*dtype));
  }
};

// The tensors of one file, or of all the parts that an index file names.
struct Checkpoint {
  std::filesystem::path path;
  std::vector<StoredTensor> tensors;
  Metadata metadata;
};

// Opens a safetensors file, the index of a checkpoint in several parts, or a .npy file, whose one
// tensor is named after the file. It reads only headers, and checks that the data is all there.
absl::StatusOr<Checkpoint> OpenCheckpoint(const std::filesystem::path& path);

}  // namespace sparseops
