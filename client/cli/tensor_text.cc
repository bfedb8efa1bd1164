#include "client/cli/tensor_text.h"

#include <algorithm>
#include <cmath>

#include "client/cli/files.h"
#include "common/checkpoint/checkpoint.h"
#include "kernels/base/numbers.h"
#include "kernels/core/dtype.h"

namespace sparseops::cli {
namespace {

// Nested lists, parsed into a shape and the text of each element. The text must outlive it.
class Literal {
 public:
  static absl::StatusOr<Literal> Parse(std::string_view text) {
    Literal literal(text);
    ASSIGN_OR_RETURN(literal.shape, literal.TakeValue(0));
    literal.SkipSpace();
    if (!literal.rest_.empty()) return literal.Expected("the end");
    return literal;
  }

  Shape shape;
  std::vector<std::string_view> elements;

 private:
  static constexpr std::string_view kSpace = " \t\r\n";

  explicit Literal(std::string_view text) : size_(text.size()), rest_(text) {}

  void SkipSpace() { rest_.remove_prefix(std::min(rest_.find_first_not_of(kSpace), rest_.size())); }

  bool Take(char mark) {
    SkipSpace();
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  absl::Status Expected(std::string_view what) const {
    return Invalid("expected ", what, " after ", size_ - rest_.size(), " characters");
  }

  // Consumes one element or one list, and returns its shape.
  absl::StatusOr<Shape> TakeValue(int depth) {
    if (!Take('[')) return TakeElement();
    if (depth == kMaxRank) return Invalid("it has more than ", kMaxRank, " dims");
    if (Take(']')) return Shape{0};
    ASSIGN_OR_RETURN(Shape items, TakeValue(depth + 1));
    int64_t count = 1;
    for (; Take(','); ++count) {
      ASSIGN_OR_RETURN(const Shape next, TakeValue(depth + 1));
      if (next != items) return Invalid("a list has items of the shapes ", items, " and ", next);
    }
    if (!Take(']')) return Expected("',' or ']'");
    items.insert(items.begin(), count);
    return items;
  }

  absl::StatusOr<Shape> TakeElement() {
    std::string_view element = rest_.substr(0, rest_.find_first_of(",[] \t\r\n"));
    if (element.empty()) return Expected("a number");
    rest_.remove_prefix(element.size());
    // Our JSON output puts NaN and Infinity in quotes, and must read back.
    if (element.size() > 2 && element.starts_with('"') && element.ends_with('"')) {
      element = element.substr(1, element.size() - 2);
    }
    elements.push_back(element);
    return absl::StatusOr<Shape>(absl::in_place);  // a single element has no dims
  }

  size_t size_;
  std::string_view rest_;
};

// Returns nothing if the text is not a value that T can hold.
template <typename T>
std::optional<T> ToElement(std::string_view text) {
  if constexpr (std::is_same_v<T, BoolByte>) {
    if (text != "true" && text != "false") return std::nullopt;
    return BoolByte{text == "true"};
  } else {
    const auto wide = ToNumber<Widened<T>>(text);
    if (!wide || std::isinf(static_cast<Widened<T>>(T(*wide))) != std::isinf(*wide)) {
      return std::nullopt;
    }
    return T(*wide);
  }
}

absl::StatusOr<Tensor> ToTensor(const Literal& literal, DType dtype) {
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(dtype, literal.shape));
  RETURN_IF_ERROR(VisitDType(dtype, [&]<typename T>(T /*type*/) {
    for (size_t i = 0; i < literal.elements.size(); ++i) {
      const std::optional<T> value = ToElement<T>(literal.elements[i]);
      if (!value)
        return Invalid("element ", i, " = ", Quoted(literal.elements[i]), " is no ", dtype);
      tensor.span<T>()[i] = *value;
    }
    return absl::OkStatus();
  }));
  return tensor;
}

DType InferDType(const Literal& literal, std::span<const DType> accepted) {
  const auto first_accepted = [&](std::initializer_list<DType> dtypes) {
    const auto* found = std::ranges::find_first_of(dtypes, accepted);
    return found == dtypes.end() ? *dtypes.begin() : *found;
  };
  const auto is_integer = [](std::string_view text) {
    return text.find_first_not_of("+-0123456789") == text.npos;
  };
  if (!literal.elements.empty() && ToElement<BoolByte>(literal.elements[0])) return DType::kBool;
  if (std::ranges::all_of(literal.elements, is_integer)) {
    return first_accepted({DType::kInt64, DType::kInt32, DType::kFloat32, DType::kUInt8});
  }
  return DType::kFloat32;
}

absl::StatusOr<Tensor> ReadNpy(const std::string& path) {
  ASSIGN_OR_RETURN(const Checkpoint file, OpenCheckpoint(path));
  if (file.tensors.size() != 1) return Invalid(Quoted(path), " does not hold one array");
  StoredTensor stored = file.tensors[0];
  const Shape shape = stored.shape;
  if (!stored.dtype) {
    return Invalid(Quoted(path), " holds ", Quoted(stored.stored_dtype), ", which cannot be read");
  }
  if (stored.column_major && shape.size() > 2) {
    return Invalid(Quoted(path), " has more than 2 dims in Fortran order; save it in C order");
  }
  if (shape.empty()) stored.shape = {1};
  ASSIGN_OR_RETURN(const Tensor rows, stored.ReadRows(0, stored.shape[0]));
  return rows.Reshaped(shape);
}

Json ElementToJson(const Tensor& tensor, int64_t index) {
  return VisitDType(tensor.dtype(), [&]<typename T>(T /*type*/) {
    const T value = static_cast<const T*>(tensor.data())[index];
    if constexpr (std::is_same_v<T, BoolByte>) {
      return Json(value.byte != 0);
    } else {
      return Json(static_cast<Widened<T>>(value));
    }
  });
}

// Appends, as JSON, the part of the tensor from `axis` on that starts at the element `first`.
void AppendPart(const Tensor& tensor, int axis, int64_t first, bool one_line, std::string& text) {
  if (axis == tensor.rank()) {
    text += ElementToJson(tensor, first).text();
    return;
  }
  const std::string separator =
      one_line || axis + 1 == tensor.rank() ? ", " : Cat(",\n", std::string(axis + 1, ' '));
  text += '[';
  for (int64_t i = 0; i < tensor.dim(axis); ++i) {
    if (i > 0) text += separator;
    AppendPart(tensor, axis + 1, first + i * tensor.size(axis + 1), one_line, text);
  }
  text += ']';
}

// A shape such as [1000000000000, 0] has no elements, but more empty lists than can be written.
bool HasTooManyEmptyLists(const Tensor& tensor) {
  constexpr double kMaxEmptyLists = 1 << 16;
  double lists = 1;
  for (const int64_t dim : tensor.shape()) {
    if (dim == 0) return lists > kMaxEmptyLists;
    lists *= static_cast<double>(dim);
  }
  return false;
}

std::string ToText(const Tensor& tensor, bool one_line) {
  if (HasTooManyEmptyLists(tensor)) return "[]";
  std::string text;
  AppendPart(tensor, 0, 0, one_line, text);
  return text;
}

}  // namespace

absl::StatusOr<Tensor> ParseTensor(std::string_view text, std::span<const DType> accepted) {
  std::optional<DType> dtype;
  if (const size_t colon = text.find(':'); colon != text.npos && !text.starts_with('@')) {
    dtype = ParseDType(text.substr(0, colon));
    if (!dtype) return Invalid(Quoted(text.substr(0, colon)), " is not one of ", kAllTypes);
    text.remove_prefix(colon + 1);
  }
  std::string contents;
  if (text.starts_with('@')) {
    const std::string path(text.substr(1));
    if (path.ends_with(".npy")) {
      if (dtype) return Invalid("a .npy file has a dtype of its own");
      return ReadNpy(path);
    }
    ASSIGN_OR_RETURN(contents, ReadText(path));
    text = contents;
  }
  ASSIGN_OR_RETURN(const Literal literal, Literal::Parse(text));
  return ToTensor(literal, dtype.value_or(InferDType(literal, accepted)));
}

std::string FormatTensor(const Tensor& tensor) {
  std::string text = ToText(tensor, /*one_line=*/false);
  std::erase(text, '"');  // only JSON needs quotes around NaN and Infinity
  return text;
}

Json ValuesToJson(const Tensor& tensor) {
  return Json::Verbatim(ToText(tensor, /*one_line=*/true));
}

}  // namespace sparseops::cli
