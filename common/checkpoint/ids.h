// Turns the ids in a text file into keys. An id is either an integer, which is its own key, or a
// string, whose hash is the key. All the ids of one file have the same type.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "kernels/core/tensor.h"

namespace sparseops {

// Returns the key that a string stands for. Stored tables depend on it, so it must never change.
int64_t HashText(std::string_view text);

enum class IdType : uint8_t { kIntegers, kStrings };

absl::StatusOr<int64_t> KeyOf(std::string_view id, IdType type);

// Decides whether a file's ids are integers or strings. It must see all of them before any becomes
// a key, because 2 and "2" are different keys. It is not thread-safe.
class IdTypeDetector {
 public:
  void Add(std::string_view id, int64_t line);
  int64_t count() const { return count_; }

  // `wanted` is the user's choice: "integers", "strings", or empty to go by the ids. `words` says
  // that the format's ids are usually words, as in GloVe. Fails if the ids leave the type in doubt.
  absl::StatusOr<IdType> Decide(std::string_view wanted, bool words) const;

 private:
  int64_t count_ = 0;
  int64_t numbers_ = 0;            // how many of the ids are finite numbers
  std::string first_non_integer_;  // the first id that is not a plain integer, with its line
};

// Reads keys from a 1-D .npy file of integers, or from a text file with an id on each line.
// `wanted` is as for IdTypeDetector::Decide.
absl::StatusOr<Tensor> ReadKeys(const std::filesystem::path& path, std::string_view wanted);

}  // namespace sparseops
