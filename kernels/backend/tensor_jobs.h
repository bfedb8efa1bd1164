// What the kernels over dense arrays take. The arrays are on the stream's device.
// CUDA kernels take these structs as they are, so this file is C++17 and free of Abseil.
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

// Cuts the axis into pieces and reduces each, giving [outer, pieces(), inner]. Short pieces balance
// the work and keep rounding errors small; ops/reduce.cc goes on until one piece is left.
struct ReduceJob {
  ReduceRule rule;
  DType dtype;  // of `x` and `out`; one of KernelTypes(rule)
  AxisView view;
  const void* x;
  void* out;

  // Rows longer than this compete for the same lines of a cache, so fewer are read side by side.
  static constexpr int64_t kShortRow = 1024;

  // The last piece may be shorter, and an axis of length 0 has one empty piece.
  SPARSEOPS_HD int64_t piece_length() const {
    return view.inner == 1 ? 1024 : view.inner <= kShortRow ? 32 : 8;
  }
  SPARSEOPS_HD int64_t pieces() const {
    return view.length <= piece_length() ? 1 : (view.length - 1) / piece_length() + 1;
  }
};

// The first k values along the axis by RankOf, the earlier of two equal ones first, and where they
// stand. Both outputs are [outer, k, inner].
struct TopKJob {
  DType dtype;  // any but bool
  AxisView view;
  int64_t k;  // at most view.length
  bool largest;
  const void* x;
  void* values;
  int64_t* indices;
};

struct QuantizeJob {
  QuantizedLayout layout;
  int64_t rows;
  const float* values;
  uint8_t* packed;
  uint8_t* unfit;  // a byte a row: 1 where RowEncoding::fits is false, and otherwise 0
};

struct DequantizeJob {
  QuantizedLayout layout;
  int64_t rows;
  const uint8_t* packed;
  float* values;
};

// Fills `out` run after run: each is some consecutive elements of `x`, and then padding.
struct SpliceJob {
  struct Run {
    int64_t from;    // in `x`
    int64_t copied;  // at most the run's length
    int64_t end;     // in `out`, where the next run starts
  };

  const Run* runs;  // on the host
  int64_t run_count;
  DType dtype;
  const void* x;
  void* out;
  uint64_t padding = 0;  // starts with a `dtype` value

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
