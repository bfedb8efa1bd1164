// Whether the ids of a text file are integers or strings, and the keys that they stand for.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "kernels/core/tensor.h"

namespace sparseops {

// The key of a string.
int64_t HashText(std::string_view text);

enum class IdType : uint8_t { kIntegers, kStrings };

absl::StatusOr<int64_t> KeyOf(std::string_view id, IdType type);

// Sees every id of a file before any becomes a key, since 2 and "2" are different keys.
class IdCensus {
 public:
  void Add(std::string_view id, int64_t line);
  int64_t count() const { return count_; }

  // `wanted` is "integers", "strings", or empty to decide by the ids. `words` is for a format whose
  // ids are words by convention.
  absl::StatusOr<IdType> Decide(std::string_view wanted, bool words) const;

 private:
  int64_t count_ = 0;
  int64_t numbers_ = 0;
  std::string first_other_;  // the first id that is no plain integer, and its line
};

// The int64 keys of a 1-D .npy file of integers, or of a text file with an id on each line.
absl::StatusOr<Tensor> ReadKeys(const std::filesystem::path& path, std::string_view wanted);

}  // namespace sparseops
