// Parses NumPy's .npy format. A file has a magic string, a version, the length of the header, the
// header as a Python dict, and then the data.
#include "absl/strings/str_split.h"
#include "common/checkpoint/formats.h"
#include "kernels/base/numbers.h"

namespace sparseops {
namespace {

constexpr int64_t kMaxHeaderBytes = 1 << 20;

// Returns the rest of the header, starting at the value of `key`. It is empty if there is none.
std::string_view ValueOf(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = colon == header.npos ? colon : header.find_first_not_of(' ', colon + 1);
  return start == header.npos ? std::string_view() : header.substr(start);
}

// Parses a tuple such as "(3, 4)" or "(3,)". Python 2 wrote "(3L, 4L)".
std::optional<Shape> ParseShape(std::string_view text) {
  const size_t close = text.find(')');
  if (!text.starts_with('(') || close == text.npos) return std::nullopt;
  Shape shape;
  for (const auto digits : absl::StrSplit(std::string(text.substr(1, close - 1)),
                                          absl::ByAnyChar(", L"), absl::SkipEmpty())) {
    const std::optional<int64_t> dim = ToNumber<int64_t>({digits.data(), digits.size()});
    if (!dim) return std::nullopt;
    shape.push_back(*dim);
  }
  return shape;
}

std::optional<DType> ParseTypeCode(std::string_view code) {
  constexpr std::pair<std::string_view, DType> kCodes[] = {
      {"f2", DType::kFloat16}, {"f4", DType::kFloat32}, {"f8", DType::kFloat64},
      {"i4", DType::kInt32},   {"i8", DType::kInt64},   {"u1", DType::kUInt8},
      {"b1", DType::kBool}};
  for (const auto& [name, dtype] : kCodes) {
    if (code == name) return dtype;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Checkpoint> OpenNpy(const std::shared_ptr<const InputFile>& file) {
  uint8_t version = 0;
  RETURN_IF_ERROR(file->Read(6, 1, &version));
  if (version < 1 || version > 3) return file->Damaged(".npy version ", +version, " is unknown");
  const int64_t length_bytes = version == 1 ? 2 : 4;
  int64_t length = 0;
  RETURN_IF_ERROR(file->Read(8, length_bytes, &length));
  if (length > kMaxHeaderBytes) return file->Damaged("its header claims ", length, " bytes");
  ASSIGN_OR_RETURN(const std::string header, file->ReadText(8 + length_bytes, length));

  const std::string_view descr = ValueOf(header, "descr");  // such as '<f4'
  const std::string_view order = ValueOf(header, "fortran_order");
  const std::optional<Shape> shape = ParseShape(ValueOf(header, "shape"));
  if (descr.size() < 3 || !shape || !(order.starts_with("True") || order.starts_with("False"))) {
    return file->Damaged("its header is malformed: ", Quoted(header));
  }
  const std::string_view type = descr.substr(1, descr.find(descr[0], 2) - 1);
  const bool has_byte_order = std::string_view("<>|=").find(type[0]) != type.npos;
  StoredTensor tensor = {.name = file->path().stem(),
                         .stored_dtype = descr[0] == '[' ? "structured" : std::string(type),
                         .dtype = has_byte_order ? ParseTypeCode(type.substr(1)) : std::nullopt,
                         .shape = *shape,
                         .file = file,
                         .offset = 8 + length_bytes + length,
                         .column_major = order.starts_with("True"),
                         .big_endian = type[0] == '>'};
  if (tensor.dtype) {
    const absl::StatusOr<int64_t> bytes = ByteSize(*tensor.dtype, tensor.shape);
    if (!bytes.ok()) return file->Damaged(bytes.status().message());
    RETURN_IF_ERROR(file->CheckEndsAt(tensor.offset + *bytes, Cat("its array of shape ", *shape)));
  }
  return Checkpoint{file->path(), {std::move(tensor)}};
}

}  // namespace sparseops
