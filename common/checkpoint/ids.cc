#include "common/checkpoint/ids.h"

#include <xxhash.h>

#include <cmath>

#include "common/checkpoint/checkpoint.h"
#include "common/checkpoint/line_reader.h"
#include "common/checkpoint/vector_layout.h"
#include "kernels/base/numbers.h"
#include "kernels/base/text.h"

namespace sparseops {
namespace {

// Whether the id is an integer in its usual spelling. "007" and "+7" are not, because reading them
// as integers would merge them with "7".
bool IsPlainInteger(std::string_view id) {
  const std::optional<int64_t> key = ToKey(id);
  return key && (id == Cat(*key) || id == Cat(static_cast<uint64_t>(*key)));
}

absl::StatusOr<Tensor> ReadNpyKeys(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(Checkpoint file, OpenCheckpoint(path));
  if (file.tensors.size() != 1 || file.tensors[0].shape.size() != 1 ||
      !file.tensors[0].HoldsKeys()) {
    return Invalid(Quoted(path.native()), " must hold a 1-D array of int32, int64 or uint64");
  }
  StoredTensor& keys = file.tensors[0];
  keys.dtype = keys.dtype.value_or(DType::kInt64);
  return keys.ReadRows(0, keys.shape[0]);
}

// Calls `visit` with the id and the number of each line that is not blank.
template <typename Visit>
absl::Status ForEachId(const std::shared_ptr<const InputFile>& file, Visit visit) {
  LineReader lines(file, 0);
  for (int64_t number = 1;; ++number) {
    ASSIGN_OR_RETURN(std::optional<std::string_view> line, lines.ReadUntil('\n'));
    if (!line) return file->CheckUnchanged();
    if (number == 1 && line->starts_with(kByteOrderMark)) line->remove_prefix(3);
    if (Trim(*line).empty()) continue;
    if (const absl::Status status = visit(Trim(*line), number); !status.ok()) {
      return Within(Cat(file->quoted_path(), ": line ", number), status);
    }
  }
}

}  // namespace

int64_t HashText(std::string_view text) {
  return static_cast<int64_t>(XXH3_64bits(text.data(), text.size()));
}

absl::StatusOr<int64_t> KeyOf(std::string_view id, IdType type) {
  if (type == IdType::kIntegers) {
    if (const std::optional<int64_t> key = ToKey(id)) return *key;
    return Invalid("the id ", Quoted(id), " is not a 64-bit integer");
  }
  if (!IsUtf8(id)) return Invalid("the id ", Quoted(id), " is not UTF-8; save the file as UTF-8");
  return HashText(id);
}

void IdTypeDetector::Add(std::string_view id, int64_t line) {
  ++count_;
  if (const auto number = ToNumber<double>(id); number && std::isfinite(*number)) ++numbers_;
  if (first_non_integer_.empty() && !IsPlainInteger(id))
    first_non_integer_ = Cat(Quoted(id), " on line ", line);
}

absl::StatusOr<IdType> IdTypeDetector::Decide(std::string_view wanted, bool words) const {
  if (wanted == "integers") return IdType::kIntegers;
  if (wanted == "strings") return IdType::kStrings;
  if (!wanted.empty())
    return Invalid("ids is ", Quoted(wanted), ", but must be integers or strings");
  if (count_ == 0 || (words ? numbers_ < count_ : numbers_ <= count_ / 2)) return IdType::kStrings;
  if (!first_non_integer_.empty()) {
    return Invalid("most ids are numbers, but ", first_non_integer_,
                   " is no plain integer; if these ",
                   "are the ids, correct it, or give ids as integers or strings");
  }
  if (!words) return IdType::kIntegers;
  return Invalid("every word is an integer, and 2 and \"2\" are different keys; give ids as ",
                 "integers or strings");
}

absl::StatusOr<Tensor> ReadKeys(const std::filesystem::path& path, std::string_view wanted) {
  if (path.extension() == ".npy") {
    if (wanted == "strings") return Invalid("the ids of a .npy file cannot be strings");
    return ReadNpyKeys(path);
  }
  ASSIGN_OR_RETURN(const auto file, InputFile::Open(path));
  IdTypeDetector detector;
  RETURN_IF_ERROR(ForEachId(file, [&](std::string_view id, int64_t line) {
    detector.Add(id, line);
    return absl::OkStatus();
  }));
  ASSIGN_OR_RETURN(const IdType type,
                   Within(Quoted(path.native()), detector.Decide(wanted, /*words=*/false)));
  std::vector<int64_t> keys;
  RETURN_IF_ERROR(ForEachId(file, [&](std::string_view id, int64_t /*line*/) -> absl::Status {
    ASSIGN_OR_RETURN(keys.emplace_back(), KeyOf(id, type));
    return absl::OkStatus();
  }));
  return Tensor::Of(std::move(keys));
}

}  // namespace sparseops
