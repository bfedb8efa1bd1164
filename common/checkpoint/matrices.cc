#include "common/checkpoint/matrices.h"

#include <algorithm>
#include <map>
#include <set>

namespace sparseops {
namespace {

bool IsMatrix(const StoredTensor& tensor) {
  return tensor.shape.size() == 2 && tensor.dtype && kFloatTypes.contains(*tensor.dtype);
}

// This goes by safetensors' name for the dtype, so that it also covers integers that we lack.
bool HoldsIntegers(const StoredTensor& tensor) {
  return tensor.stored_dtype.starts_with('I') || tensor.stored_dtype.starts_with('U');
}

// Whether the tensor looks like weights that cannot be read, such as float8 or packed integers.
// Skipping those would often leave their scales to be imported as if they were the table. A boolean
// mask does not count, nor does the single row of position ids that a transformer has.
bool IsUnreadableMatrix(const StoredTensor& tensor) {
  if (tensor.shape.size() < 2 || IsMatrix(tensor)) return false;
  if (!tensor.dtype) return true;
  return tensor.shape.size() == 2 && HoldsIntegers(tensor) && tensor.shape[0] != 1;
}

// Returns "emb." for "emb.weight", and "" for "weight".
std::string ModuleOf(const std::string& name) { return name.substr(0, name.rfind('.') + 1); }

std::string Describe(const StoredTensor& tensor) {
  return Cat(Quoted(tensor.name), " (", Quoted(tensor.stored_dtype), ", ", tensor.shape, ")");
}

// Lists a few tensors for an error. Matrices come first, because the user can choose among those.
std::string Contents(std::vector<StoredTensor> tensors) {
  constexpr size_t kListed = 8;
  std::stable_partition(tensors.begin(), tensors.end(), IsMatrix);
  std::string text = tensors.empty() ? "it has no tensors" : "it has ";
  for (size_t i = 0; i < std::min(tensors.size(), kListed); ++i) {
    text += Cat(i == 0 ? "" : ", ", Describe(tensors[i]));
  }
  return tensors.size() > kListed ? Cat(text, " and ", tensors.size() - kListed, " more") : text;
}

absl::Status NotAMatrix(const Checkpoint& checkpoint, const StoredTensor& tensor,
                        std::string_view advice = "") {
  return Invalid(Quoted(checkpoint.path.native()), ": ", Describe(tensor),
                 " is not a 2-D float tensor of float16, bfloat16, float32 or float64", advice);
}

// Pairs a matrix with the tensor that holds its keys. The checkpoint must outlive it.
class KeyFinder {
 public:
  explicit KeyFinder(const Checkpoint& checkpoint) : file_(Quoted(checkpoint.path.native())) {
    for (const StoredTensor& tensor : checkpoint.tensors) {
      // A float matrix that is called "keys" holds weights, as in a key-value memory.
      if (!HoldsIntegers(tensor) && tensor.shape.size() != 1) continue;
      if (tensor.name.ends_with("keys")) by_name_[tensor.name] = &tensor;
    }
  }

  absl::StatusOr<StoredMatrix> WithKeys(const StoredTensor& rows) const {
    auto found = by_name_.find(rows.name + ".keys");
    if (found == by_name_.end()) found = by_name_.find(ModuleOf(rows.name) + "keys");
    if (found == by_name_.end()) return StoredMatrix{&rows};
    StoredMatrix matrix = {&rows, found->second};
    if (matrix.keys->shape == Shape{rows.shape[0]} && matrix.keys->HoldsKeys()) return matrix;
    return Invalid(file_, ": ", Describe(*matrix.keys), " has the keys of ", Describe(rows),
                   ", so it must be int32, int64 or uint64 of shape [", rows.shape[0], "]");
  }

 private:
  std::string file_;
  std::map<std::string, const StoredTensor*> by_name_;
};

// Refuses integers that may be a matrix's keys under another name. Ignoring them would silently
// serve each row under its position instead of its key.
absl::Status CheckNoUnusedKeys(const Checkpoint& checkpoint,
                               std::span<const StoredMatrix> matrices) {
  std::map<std::pair<std::string, int64_t>, const StoredTensor*> without_keys;
  std::set<const StoredTensor*> used;
  for (const auto& [rows, keys] : matrices) {
    if (keys == nullptr) without_keys[{ModuleOf(rows->name), rows->shape[0]}] = rows;
    used.insert(keys);
  }
  for (const StoredTensor& tensor : checkpoint.tensors) {
    if (tensor.shape.size() != 1 || !HoldsIntegers(tensor) || used.contains(&tensor)) continue;
    const auto beside = without_keys.find({ModuleOf(tensor.name), tensor.shape[0]});
    if (beside == without_keys.end()) continue;
    const std::string& name = beside->second->name;
    return Invalid(Quoted(checkpoint.path.native()), ": ", Describe(tensor), " may be the keys of ",
                   Quoted(name), "; if so, save it as ", Quoted(name + ".keys"),
                   ", and if not, name the tensor to take");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<StoredMatrix>> AllMatrices(const Checkpoint& checkpoint) {
  const KeyFinder finder(checkpoint);
  std::vector<StoredMatrix> matrices;
  for (const StoredTensor& tensor : checkpoint.tensors) {
    if (!IsMatrix(tensor)) continue;
    ASSIGN_OR_RETURN(matrices.emplace_back(), finder.WithKeys(tensor));
  }
  if (matrices.empty()) {
    return Invalid(Quoted(checkpoint.path.native()),
                   " has no 2-D float tensor of float16, bfloat16, float32 or float64; ",
                   Contents(checkpoint.tensors));
  }
  const auto unreadable = std::ranges::find_if(checkpoint.tensors, IsUnreadableMatrix);
  if (unreadable != checkpoint.tensors.end()) {
    return NotAMatrix(checkpoint, *unreadable,
                      "; convert it and apply any scales, or name another tensor to take");
  }
  RETURN_IF_ERROR(CheckNoUnusedKeys(checkpoint, matrices));
  return matrices;
}

absl::StatusOr<StoredMatrix> FindMatrix(const Checkpoint& checkpoint, std::string_view name) {
  const std::string file = Quoted(checkpoint.path.native());
  const std::vector<StoredTensor>& tensors = checkpoint.tensors;
  if (name.empty()) {
    ASSIGN_OR_RETURN(const std::vector<StoredMatrix> matrices, AllMatrices(checkpoint));
    if (matrices.size() == 1) return matrices[0];
    return Invalid("name one tensor of ", file, "; ", Contents(tensors));
  }
  const auto tensor = std::ranges::find(tensors, name, &StoredTensor::name);
  if (tensor == tensors.end()) {
    return absl::NotFoundError(Cat(file, " has no tensor ", Quoted(name), "; ", Contents(tensors)));
  }
  if (!IsMatrix(*tensor)) return NotAMatrix(checkpoint, *tensor);
  return KeyFinder(checkpoint).WithKeys(*tensor);
}

}  // namespace sparseops
