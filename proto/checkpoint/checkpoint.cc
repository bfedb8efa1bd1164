#include "proto/checkpoint/checkpoint.h"

#include <algorithm>

#include "proto/checkpoint/formats.h"

namespace sparseops {
namespace {

bool IsMatrix(const StoredTensor& tensor) {
  return tensor.shape.size() == 2 && tensor.dtype && kFloatTypes.contains(*tensor.dtype);
}

std::string Describe(const StoredTensor& tensor) {
  return Cat(Quoted(tensor.name), " (", Quoted(tensor.stored_dtype), ", ", tensor.shape, ")");
}

// The matrices come first, as they are what the user can choose from.
std::string Contents(std::vector<StoredTensor> tensors) {
  constexpr size_t kListed = 8;
  std::stable_partition(tensors.begin(), tensors.end(), IsMatrix);
  std::string text = tensors.empty() ? "it has no tensors" : "it has ";
  for (size_t i = 0; i < std::min(tensors.size(), kListed); ++i) {
    text += Cat(i == 0 ? "" : ", ", Describe(tensors[i]));
  }
  return tensors.size() > kListed ? Cat(text, " and ", tensors.size() - kListed, " more") : text;
}

}  // namespace

absl::StatusOr<Tensor> StoredTensor::ReadRows(int64_t first, int64_t count) const {
  Shape block = shape;
  block[0] = count;
  ASSIGN_OR_RETURN(Tensor rows, Tensor::Allocate(*dtype, block));
  const int64_t size = SizeOf(*dtype);
  const int64_t width = rows.size(1);
  if (!column_major) {
    RETURN_IF_ERROR(file->Read(offset + first * width * size, rows.bytes(), rows.data()));
  } else {
    ASSIGN_OR_RETURN(const Tensor columns, Tensor::Allocate(*dtype, {width, count}));
    for (int64_t column = 0; column < width; ++column) {
      RETURN_IF_ERROR(file->Read(offset + (column * shape[0] + first) * size, count * size,
                                 RowsOf(columns).Row<void>(column)));
    }
    VisitDType(*dtype, [&]<typename T>(T /*type*/) {
      const T* from = columns.span<T>().data();
      T* to = rows.span<T>().data();
      for (int64_t row = 0; row < count; ++row) {
        for (int64_t column = 0; column < width; ++column) *to++ = from[column * count + row];
      }
    });
  }
  if (big_endian) {
    auto* bytes = static_cast<std::byte*>(rows.data());
    for (std::byte* end = bytes + rows.bytes(); bytes < end; bytes += size) {
      std::reverse(bytes, bytes + size);
    }
  }
  return rows;
}

absl::StatusOr<std::vector<const StoredTensor*>> Checkpoint::Matrices() const {
  std::vector<const StoredTensor*> matrices;
  for (const StoredTensor& tensor : tensors) {
    if (IsMatrix(tensor)) matrices.push_back(&tensor);
  }
  if (!matrices.empty()) return matrices;
  return Invalid(Quoted(path.native()), " has no 2-D float tensor; ", Contents(tensors));
}

absl::StatusOr<const StoredTensor*> Checkpoint::Matrix(std::string_view name) const {
  const std::string file = Quoted(path.native());
  if (name.empty()) {
    ASSIGN_OR_RETURN(const std::vector<const StoredTensor*> matrices, Matrices());
    if (matrices.size() == 1) return matrices[0];
    return Invalid("name one tensor of ", file, "; ", Contents(tensors));
  }
  const auto tensor = std::ranges::find(tensors, name, &StoredTensor::name);
  if (tensor == tensors.end()) {
    return absl::NotFoundError(Cat(file, " has no tensor ", Quoted(name), "; ", Contents(tensors)));
  }
  if (IsMatrix(*tensor)) return &*tensor;
  return Invalid(file, ": ", Describe(*tensor), " is not a 2-D float tensor");
}

absl::StatusOr<Checkpoint> OpenCheckpoint(const std::filesystem::path& path) {
  constexpr int64_t kMagicBytes = 9;
  ASSIGN_OR_RETURN(const std::shared_ptr<const InputFile> file, InputFile::Open(path));
  ASSIGN_OR_RETURN(const std::string magic, file->ReadText(0, kMagicBytes));
  if (magic.starts_with("\x93NUMPY")) return OpenNpy(file);
  // A safetensors file starts with the 64-bit length of its header, which is JSON.
  if (magic[7] == '\0' && magic[8] == '{') return OpenSafetensors(file);
  if (path.extension() == ".json") return OpenSafetensorsIndex(*file);
  if (magic.starts_with("PK\x03\x04") || magic.starts_with("\x80")) {
    return Invalid(Quoted(path.native()),
                   " is a zip or pickle file, such as PyTorch's .pt or NumPy's .npz; convert it "
                   "with safetensors.torch.save_file(torch.load(PATH), 'model.safetensors'), or "
                   "save one array with numpy.save");
  }
  return Invalid(Quoted(path.native()), " is not a safetensors or .npy file; it starts with ",
                 Quoted(magic));
}

}  // namespace sparseops
