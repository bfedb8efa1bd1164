// The arguments of the kernels that work on dense arrays. A job owns none of its arrays, which are
// on the stream's device unless noted. CUDA kernels take these structs directly, so this file must
// be valid C++17 and must not include Abseil.
#pragma once

#include <cstdint>

#include "kernels/core/dtype.h"
#include "kernels/rules/quantize.h"
#include "kernels/rules/reduce_rule.h"

namespace sparseops {

// An array seen as [outer, length, inner], to be worked on along its middle axis.
struct AxisView {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

// Splits the middle axis into pieces and reduces each one, so `out` has the shape [outer, pieces(),
// inner]. Short pieces balance the work and keep rounding errors small. kernels/ops/reduce.cc
// repeats the job until one piece is left.
struct ReduceJob {
  ReduceRule rule;
  DType dtype;  // of `x` and `out`; one of KernelTypes(rule)
  AxisView view;
  const void* x;
  void* out;

  // Rows longer than this compete for the same cache lines, so fewer of them are read side by side.
  static constexpr int64_t kShortRow = 1024;

  // The last piece may be shorter, and an axis of length 0 has one empty piece.
  SPARSEOPS_HD int64_t piece_length() const {
    return view.inner == 1 ? 1024 : view.inner <= kShortRow ? 32 : 8;
  }
  SPARSEOPS_HD int64_t pieces() const {
    return view.length <= piece_length() ? 1 : (view.length - 1) / piece_length() + 1;
  }
};

// Finds the k values that rank highest along the middle axis (see RankOf), and their positions. Of
// two equal values, the earlier comes first. Both outputs have the shape [outer, k, inner].
struct TopKJob {
  DType dtype;  // any but bool
  AxisView view;
  int64_t k;  // at most view.length
  bool largest;
  const void* x;
  void* values;
  int64_t* indices;
};

// Encodes rows of float32 `values` as `packed` rows in the given layout.
struct QuantizeJob {
  QuantizedLayout layout;
  int64_t rows;
  const float* values;
  uint8_t* packed;
  uint8_t* unfit;  // an output with a byte for each row: 1 if it cannot be encoded, or else 0
};

// Decodes `packed` rows in the given layout to float32 `values`.
struct DequantizeJob {
  QuantizedLayout layout;
  int64_t rows;
  const uint8_t* packed;
  float* values;
};

// Fills `out` with one run after another. A run consists of some consecutive elements of `x`,
// followed by padding.
struct SpliceJob {
  struct Run {
    int64_t from;    // the position in `x` of the first element to copy
    int64_t copied;  // how many elements to copy; the rest of the run is padding
    int64_t end;     // the position in `out` where the next run starts
  };

  const Run* runs;  // on the host
  int64_t run_count;
  DType dtype;
  const void* x;
  void* out;
  uint64_t padding = 0;  // holds a `dtype` value in its first bytes

  int64_t size() const { return run_count == 0 ? 0 : runs[run_count - 1].end; }
};

// Calls `fn` with a value of the unsigned type that is as wide as `dtype`.
template <typename Fn>
auto VisitWidth(DType dtype, Fn&& fn) {
  if (SizeOf(dtype) == 1) return fn(uint8_t{});
  if (SizeOf(dtype) == 2) return fn(uint16_t{});
  if (SizeOf(dtype) == 4) return fn(uint32_t{});
  return fn(uint64_t{});
}

}  // namespace sparseops
