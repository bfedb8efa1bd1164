// The ops that prepare indices and offsets: unique and cumsum. Their results are read on the host,
// so they always run there.
#include "kernels/core/unique.h"
#include "kernels/ops/registry.h"
#include "kernels/rules/map.h"

namespace sparseops {
namespace {

using scalar::Convert;

// Writes `x[0]`, `x[0] + x[1]` and so on. Floats are added as doubles; integers wrap.
template <typename T>
void RunningSums(const T* x, int64_t count, T* sums) {
  using Sum = std::conditional_t<std::is_integral_v<T>, Wrapping<T>, double>;
  Sum sum = 0;
  int64_t i = 0;
  // Two at a time halves the chain of dependent additions.
  for (; i + 2 <= count; i += 2) {
    const Sum first = Convert<Sum>(x[i]);
    const Sum both = first + Convert<Sum>(x[i + 1]);
    sums[i] = Convert<T>(sum + first);
    sums[i + 1] = Convert<T>(sum += both);
  }
  if (i < count) sums[i] = Convert<T>(sum + Convert<Sum>(x[i]));
}

absl::StatusOr<Tensors> Cumsum(OpCall& call) {
  ASSIGN_OR_RETURN(const Tensor x, call.OnHost("x"));
  const std::string& kind = call.attributes().String("kind");
  const bool complete = kind == "complete";
  Shape shape = x.shape();
  if (complete) {
    if (x.rank() != 1 && x.rank() != 2) {
      return Invalid("x has shape ", shape, ", but kind 'complete' needs it 1-D or 2-D");
    }
    ++shape.back();
  }
  RETURN_IF_ERROR(call.ReserveOutput(x.dtype(), shape));
  ASSIGN_OR_RETURN(const Tensor y, Tensor::Allocate(x.dtype(), shape));
  if (y.size() == 0) return Tensors{y};

  const int64_t rows = complete && x.rank() == 2 ? x.dim(0) : 1;
  const int64_t x_width = x.size() / rows;
  const int64_t y_width = y.size() / rows;
  const int64_t zeros = kind == "inclusive" ? 0 : 1;
  VisitDType(x.dtype(), [&]<typename T>(T) {
    if constexpr ((kFloatTypes | kIndexTypes).contains(kDTypeOf<T>)) {
      for (int64_t row = 0; row < rows; ++row) {
        T* const sums = static_cast<T*>(y.data()) + row * y_width;
        sums[0] = Convert<T>(0);
        RunningSums(static_cast<T*>(x.data()) + row * x_width, y_width - zeros, sums + zeros);
      }
    }
  });
  return Tensors{y};
}

// Maps values to keys that are equal exactly when the values compare equal. The two zeros share a
// key, and each NaN gets its own.
template <typename T>
int64_t KeyOf(T value, int64_t position) {
  if constexpr (kFloatTypes.contains(kDTypeOf<T>)) {
    constexpr int64_t kFirstNaN = 0x7ff8'0000'0000'0000;
    const auto wide = Convert<double>(value);
    return std::isnan(wide) ? kFirstNaN + position : CopyBits<int64_t>(wide + 0.0);
  } else {
    return Convert<int64_t>(value);
  }
}

template <typename T>
absl::StatusOr<UniqueKeys> UniqueOf(std::span<const T> x) {
  if constexpr (std::is_same_v<T, int64_t>) {
    return TryUnique(x);
  } else {
    Buffer<int64_t> keys(x.size());
    for (int64_t i = 0; i < std::ssize(x); ++i) keys[i] = KeyOf(x[i], i);
    return TryUnique(keys);
  }
}

absl::StatusOr<Tensors> UniqueOp(OpCall& call) {
  RETURN_IF_ERROR(CheckRank("x", call.Input("x"), 1));
  ASSIGN_OR_RETURN(const Tensor x, call.OnHost("x"));
  if (x.size() > kMaxUniqueKeys) {
    return Invalid("x has ", x.size(), " elements; the limit is ", kMaxUniqueKeys);
  }
  RETURN_IF_ERROR(call.ReserveOutput(DType::kInt64, x.shape()));
  const auto unique_of = [&]<typename T>(T) { return UniqueOf(x.span<const T>()); };
  ASSIGN_OR_RETURN(UniqueKeys unique, VisitDType(x.dtype(), unique_of));
  const Shape shape = {std::ssize(unique.values)};
  RETURN_IF_ERROR(call.ReserveOutput(x.dtype(), shape));
  RETURN_IF_ERROR(call.ReserveOutput(DType::kInt64, shape));

  ASSIGN_OR_RETURN(const Tensor values, Tensor::Allocate(x.dtype(), shape));
  ASSIGN_OR_RETURN(const Tensor inverse, Tensor::Allocate(DType::kInt64, x.shape()));
  VisitDType(x.dtype(), [&]<typename T>(T) {
    const auto from = x.span<const T>();
    const auto to = values.span<T>();
    const auto places = inverse.span<int64_t>();
    // Going backwards leaves the first occurrence of each value, which decides the sign of a zero.
    for (size_t i = from.size(); i-- > 0;) to[places[i] = unique.inverse[i]] = Convert<T>(from[i]);
  });
  return Tensors{values, inverse, Tensor::Of(std::move(unique.counts))};
}

}  // namespace

std::vector<OpDef> IndexOps() {
  return {
      {.name = "unique",
       .summary = "The distinct values of a vector, in order of first occurrence, with the "
                  "position of each element among them and their counts.",
       .inputs = {{"x", kAllTypes}},
       .outputs = {"values", "inverse", "counts"},
       .run = UniqueOp,
       .notes = "As in TensorFlow's UniqueWithCounts, the two zeros are one value and every NaN is "
                "distinct. `inverse` and `counts` are always int64.",
       .host_only = true},
      {.name = "cumsum",
       .summary = "Running sums, as FBGEMM's asynchronous cumsum ops give them.",
       .inputs = {{"x", kFloatTypes | kIndexTypes}},
       .attributes = {{.name = "kind",
                       .type = AttributeType::kString,
                       .default_value = "inclusive",
                       .choices = {"inclusive", "exclusive", "complete"}}},
       .outputs = {"y"},
       .run = Cumsum,
       .notes = "`inclusive` and `exclusive` read `x` flat and keep its shape. `complete` takes a "
                "vector, or each row of a matrix, and gives one more entry, starting at 0. "
                "Integer sums wrap. Unlike in FBGEMM, floats are summed in float64.",
       .host_only = true},
  };
}

}  // namespace sparseops
