#include "server/protocols/open_inference/datatypes.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/ops/attributes.h"

namespace sparseops::kserve {
namespace {

using Contents = inference::InferTensorContents;

// One of the protocol's datatypes, and how it becomes a tensor of `dtype`.
struct Datatype {
  std::string_view name;
  inference::DataType wire;
  DType dtype;
  int64_t size;            // of an element on the wire
  std::string_view field;  // of the typed contents
  // Converts the raw elements that have been copied to the start of the tensor's memory.
  void (*widen)(const Tensor&);
  // These read the typed contents. They are null for a datatype that can only be sent raw.
  absl::Status (*from_contents)(const Contents&, const Tensor&);
  int (*count)(const Contents&);
};

template <typename Wire, typename Stored>
void WidenInPlace(const Tensor& tensor) {
  if constexpr (sizeof(Wire) < sizeof(Stored)) {
    for (int64_t i = tensor.size() - 1; i >= 0; --i) {
      Wire value;
      std::memcpy(&value, static_cast<const char*>(tensor.data()) + i * sizeof(Wire), sizeof(Wire));
      const Stored wide = +value;
      std::memcpy(static_cast<Stored*>(tensor.data()) + i, &wide, sizeof(Stored));
    }
  }
}

template <typename Wire, typename Stored, auto kField>
absl::Status FromContents(const Contents& contents, const Tensor& tensor) {
  const std::span<Stored> out = tensor.span<Stored>();
  for (int i = 0; i < std::ssize(out); ++i) {
    const auto value = kField(contents)[i];
    if constexpr (sizeof(Wire) < sizeof(value)) {
      if (!std::in_range<Wire>(value)) {
        return Invalid("element ", i, " = ", value, " does not fit in its datatype");
      }
    }
    out[i] = Stored{static_cast<Wire>(value)};
  }
  return absl::OkStatus();
}

template <typename Wire, typename Stored, auto kField>
constexpr Datatype Typed(std::string_view name, inference::DataType wire, std::string_view field) {
  return {name,
          wire,
          kDTypeOf<Stored>,
          sizeof(Wire),
          field,
          WidenInPlace<Wire, Stored>,
          FromContents<Wire, Stored, kField>,
          [](const Contents& contents) { return kField(contents).size(); }};
}

const auto& Bools(const Contents& all) { return all.bool_contents(); }
const auto& Ints(const Contents& all) { return all.int_contents(); }
const auto& Int64s(const Contents& all) { return all.int64_contents(); }
const auto& Uints(const Contents& all) { return all.uint_contents(); }
const auto& Uint64s(const Contents& all) { return all.uint64_contents(); }
const auto& Fp32s(const Contents& all) { return all.fp32_contents(); }
const auto& Fp64s(const Contents& all) { return all.fp64_contents(); }

// An output gets the first datatype here that has its dtype.
constexpr Datatype kDatatypes[] = {
    Typed<bool, BoolByte, Bools>("BOOL", inference::TYPE_BOOL, "bool_contents"),
    Typed<uint8_t, uint8_t, Uints>("UINT8", inference::TYPE_UINT8, "uint_contents"),
    Typed<int32_t, int32_t, Ints>("INT32", inference::TYPE_INT32, "int_contents"),
    Typed<int64_t, int64_t, Int64s>("INT64", inference::TYPE_INT64, "int64_contents"),
    Typed<float, float, Fp32s>("FP32", inference::TYPE_FP32, "fp32_contents"),
    Typed<double, double, Fp64s>("FP64", inference::TYPE_FP64, "fp64_contents"),
    {"FP16", inference::TYPE_FP16, DType::kFloat16, 2, "", WidenInPlace<Float16, Float16>},
    {"BF16", inference::TYPE_BF16, DType::kBFloat16, 2, "", WidenInPlace<BFloat16, BFloat16>},
    Typed<int8_t, int32_t, Ints>("INT8", inference::TYPE_INT8, "int_contents"),
    Typed<int16_t, int32_t, Ints>("INT16", inference::TYPE_INT16, "int_contents"),
    Typed<uint16_t, int32_t, Uints>("UINT16", inference::TYPE_UINT16, "uint_contents"),
    Typed<uint32_t, int64_t, Uints>("UINT32", inference::TYPE_UINT32, "uint_contents"),
    Typed<int64_t, int64_t, Uint64s>("UINT64", inference::TYPE_UINT64, "uint64_contents"),
};

int64_t CountAll(const Contents& contents) {
  return contents.bool_contents_size() + contents.int_contents_size() +
         contents.int64_contents_size() + contents.uint_contents_size() +
         contents.uint64_contents_size() + contents.fp32_contents_size() +
         contents.fp64_contents_size() + contents.bytes_contents_size();
}

absl::Status CheckSize(const Datatype& type, const Shape& shape, int64_t elements,
                       const Contents& contents, const RawContents* raw) {
  const auto refuse = [&](const auto&... problem) {
    return Invalid(type.name, " of shape ", shape, " takes ", problem...);
  };
  const int64_t typed = CountAll(contents);
  if (raw != nullptr) {
    if (typed > 0) return Invalid("it has contents, but the request has raw_input_contents");
    if (raw->bytes == elements * type.size) return absl::OkStatus();
    return refuse(elements * type.size, " bytes, but ", raw->bytes, " were received");
  }
  if (type.count == nullptr) {
    return elements == 0 && typed == 0 ? absl::OkStatus() : refuse("raw_input_contents");
  }
  const int64_t given = type.count(contents);
  if (given == elements && given == typed) return absl::OkStatus();
  return refuse(elements, " values in ", type.field, ", but ", given, " were received",
                given == typed ? "" : Cat(", and ", typed - given, " in other fields"));
}

absl::Status CheckFitsInt64(const Tensor& tensor) {
  const auto values = tensor.span<const uint64_t>();
  const auto large = std::ranges::find_if(values, [](uint64_t value) { return value > INT64_MAX; });
  if (large == values.end()) return absl::OkStatus();
  return Invalid("element ", large - values.begin(), " = ", *large, " does not fit in an int64");
}

}  // namespace

inference::DataType ToWire(DType dtype) {
  return std::ranges::find(kDatatypes, dtype, &Datatype::dtype)->wire;
}

std::string DatatypeName(inference::DataType type) {
  return std::string(std::ranges::find(kDatatypes, type, &Datatype::wire)->name);
}

absl::StatusOr<Tensor> ReadInput(const WireInput& input, const RawContents* raw, bool holds_keys) {
  const Datatype* type = std::ranges::find(kDatatypes, input.datatype(), &Datatype::name);
  if (type == std::end(kDatatypes)) {
    return Invalid("datatype ", Quoted(input.datatype()), " is not one of ", ListNames(kDatatypes));
  }
  if (input.shape_size() > kMaxRank) return Invalid("shape has more than ", kMaxRank, " dims");
  const Shape shape(input.shape().begin(), input.shape().end());
  ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(type->dtype, shape));
  RETURN_IF_ERROR(CheckSize(*type, shape, bytes / SizeOf(type->dtype), input.contents(), raw));

  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type->dtype, shape));
  if (raw != nullptr) {
    RETURN_IF_ERROR(raw->copy(tensor.data()));
    type->widen(tensor);
  } else if (bytes > 0) {
    RETURN_IF_ERROR(type->from_contents(input.contents(), tensor));
  }
  if (type->wire == inference::TYPE_UINT64 && !holds_keys) RETURN_IF_ERROR(CheckFitsInt64(tensor));
  return tensor;
}

}  // namespace sparseops::kserve
