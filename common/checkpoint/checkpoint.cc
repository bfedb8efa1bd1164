#include "common/checkpoint/checkpoint.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "common/checkpoint/formats.h"
#include "kernels/base/text.h"

namespace sparseops {
namespace {

// A format that cannot be read here, but is recognized so that the error can say what to do.
struct OtherFormat {
  std::string_view magic;  // the file's first bytes
  std::string_view description;
  std::string_view first_member;  // for a zip file, a part of the name of its first member
};

constexpr char kZip[] = "PK\x03\x04";
constexpr char kArrow[] = "an Arrow file; Python's `import_table` reads it";
constexpr char kUtf16[] = "text in UTF-16; save it as UTF-8";

constexpr OtherFormat kOtherFormats[] = {
    {kZip, "a PyTorch file; Python's `import_table` reads it", "data.pkl"},
    {kZip, "a NumPy .npz file; Python's `import_table` reads it", ".npy"},
    {kZip, "a zip file; unpack it first"},
    {"\x80", "a pickle file; if it is from PyTorch, Python's `import_table` reads it"},
    {"PAR1", "a Parquet file; Python's `import_table` reads it"},
    {"ARROW1", kArrow},
    {"\xff\xff\xff\xff", kArrow},
    {"\xff\xfe", kUtf16},
    {"\xfe\xff", kUtf16},
    {"\xba\x16\x4f\x2f", "a fastText model; import its .vec file"},
    {"\x89HDF", "an HDF5 file, which cannot be imported"},
    {"GGUF", "a GGUF file, which cannot be imported"},
    {"\x1f\x8b", "compressed with gzip; unpack it first"},
    {"version https://git-lfs", "a Git LFS pointer; fetch the file with `git lfs pull`"}};

absl::Status NotACheckpoint(const InputFile& file, std::string_view why) {
  return Invalid(file.quoted_path(), " is not a safetensors or .npy file", why);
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
  constexpr int64_t kSampleBytes = 512;  // enough for the name of a zip file's first member
  if (file.size() == 0) return file.Damaged("it is empty");
  ASSIGN_OR_RETURN(const std::string sample, file.ReadText(0, std::min(kSampleBytes, file.size())));
  const std::string start = sample.substr(0, 32);
  if (start.starts_with("\x93NUMPY")) return Format::kNpy;
  // A safetensors file starts with the 64-bit length of its header, which is JSON.
  if (start.size() > 8 && start[7] == '\0' && start[8] == '{') return Format::kSafetensors;
  for (const auto& [magic, description, first_member] : kOtherFormats) {
    if (!start.starts_with(magic) || sample.find(first_member) == std::string::npos) continue;
    // A text file's first id may look like a magic string. For example, PAR1 is also a gene.
    const bool is_id = std::ranges::all_of(magic, absl::ascii_isalnum) &&
                       start.find('\0') == std::string::npos && IsUtf8(start);
    if (!is_id) return Invalid(file.quoted_path(), " is ", description);
  }
  const std::filesystem::path extension = file.path().extension();
  if (extension == ".json") return Format::kSafetensorsIndex;
  if (extension != ".safetensors" && extension != ".npy") return Format::kVectors;
  return NotACheckpoint(file, Cat("; it starts with ", Quoted(start)));
}

absl::StatusOr<Checkpoint> OpenCheckpoint(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const InputFile> file, InputFile::Open(path));
  ASSIGN_OR_RETURN(const Format format, FormatOf(*file));
  if (format == Format::kVectors) return NotACheckpoint(*file, "");
  if (format == Format::kNpy) return OpenNpy(file);
  return format == Format::kSafetensors ? OpenSafetensors(file) : OpenSafetensorsIndex(*file);
}

}  // namespace sparseops
