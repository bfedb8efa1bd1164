#include "common/checkpoint/checkpoint.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "common/checkpoint/formats.h"
#include "kernels/base/text.h"

namespace sparseops {
namespace {

struct OtherFormat {
  std::string_view magic;
  std::string_view description;
};

constexpr char kTorchOrNpz[] =
    "a zip or pickle file, such as PyTorch's .pt and .bin or NumPy's .npz; import it from Python, "
    "or convert it with safetensors.torch.save_file(torch.load(PATH), 'model.safetensors')";
constexpr char kUtf16[] = "text in UTF-16; save it as UTF-8";

constexpr OtherFormat kOtherFormats[] = {
    {"PK\x03\x04", kTorchOrNpz},
    {"\x80", kTorchOrNpz},
    {"PAR1", "a Parquet file; import it from Python"},
    {"ARROW1", "an Arrow file; import it from Python"},
    {"\xff\xfe", kUtf16},
    {"\xfe\xff", kUtf16},
    {"\xba\x16\x4f\x2f", "a fastText model; import its .vec file"},
    {"\x89HDF", "an HDF5 file"},
    {"GGUF", "a GGUF file"},
    {"\x1f\x8b", "compressed with gzip; unpack it first"},
    {"version https://git-lfs", "a Git LFS pointer; fetch the file with `git lfs pull`"}};

absl::Status NoCheckpoint(const InputFile& file, std::string_view why) {
  return Invalid(Quoted(file.path().native()), " is not a safetensors or .npy file", why);
}

}  // namespace

absl::StatusOr<Tensor> StoredTensor::ReadRows(int64_t first, int64_t count) const {
  Shape block = shape;
  block[0] = count;
  ASSIGN_OR_RETURN(Tensor rows, Tensor::Allocate(*dtype, block));
  if (rows.size() == 0) return rows;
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

absl::StatusOr<Format> FormatOf(const InputFile& file) {
  constexpr int64_t kShownBytes = 32;
  if (file.size() == 0) return file.Damaged("it is empty");
  ASSIGN_OR_RETURN(const std::string start, file.ReadText(0, std::min(kShownBytes, file.size())));
  if (start.starts_with("\x93NUMPY")) return Format::kNpy;
  // A safetensors file starts with the 64-bit length of its header, which is JSON.
  if (start.size() > 8 && start[7] == '\0' && start[8] == '{') return Format::kSafetensors;
  for (const auto& [magic, description] : kOtherFormats) {
    // The first id of a text file may start as a mark does, as the gene PAR1 would.
    const bool is_id = std::ranges::all_of(magic, absl::ascii_isalnum) &&
                       start.find('\0') == std::string::npos && IsUtf8(start);
    if (start.starts_with(magic) && !is_id) return NoCheckpoint(file, Cat(", but ", description));
  }
  const std::filesystem::path extension = file.path().extension();
  if (extension == ".json") return Format::kSafetensorsIndex;
  if (extension != ".safetensors" && extension != ".npy") return Format::kVectors;
  return NoCheckpoint(file, Cat("; it starts with ", Quoted(start)));
}

absl::StatusOr<Checkpoint> OpenCheckpoint(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const InputFile> file, InputFile::Open(path));
  ASSIGN_OR_RETURN(const Format format, FormatOf(*file));
  if (format == Format::kVectors) return NoCheckpoint(*file, "");
  if (format == Format::kNpy) return OpenNpy(file);
  return format == Format::kSafetensors ? OpenSafetensors(file) : OpenSafetensorsIndex(*file);
}

}  // namespace sparseops
