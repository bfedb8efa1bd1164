// The CPU's Map kernel. It splits the result into tiles, so that a rule's loop sees only
// consecutive elements of one dtype. An operand that is broadcast, or stored as another dtype, is
// first copied to a buffer that fits in the L1 cache.
#include <algorithm>
#include <cstring>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/map_tiles.h"
#include "kernels/cpu/prefetch.h"
#include "kernels/rules/map.h"

namespace sparseops::cpu {
namespace {

constexpr int64_t kTileBytes = 4096;  // the size of a tile in the job's widest dtype

// In a job that touches this much memory, the result would only push the operands out of the cache.
// It is therefore written with streaming stores, which bypass the cache.
constexpr int64_t kStreamedBytes = 32 << 20;

// It has a spare cache line at the end, so that it can be filled in whole lines.
struct alignas(kCacheLine) TileBuffer {
  std::byte bytes[kTileBytes + kCacheLine];
};

TileFunction Conversion(DType from, DType to) {
  const TileFunction vector = VectorConversion(from, to);
  return vector != nullptr ? vector : ScalarConversion(from, to);
}

// Tracks the offset in one operand of each successive row of the result. A row runs along axis 0.
class Cursor {
 public:
  Cursor(const BroadcastLayout& layout, int operand, int64_t row)
      : layout_(layout), strides_(layout.strides[operand]) {
    for (int axis = 1; axis < layout.rank; ++axis) {
      position_[axis] = row % layout.dims[axis];
      row /= layout.dims[axis];
      offset_ += position_[axis] * strides_[axis];
    }
  }

  int64_t offset() const { return offset_; }

  void NextRow() {
    for (int axis = 1; axis < layout_.rank; ++axis) {
      offset_ += strides_[axis];
      if (++position_[axis] < layout_.dims[axis]) return;
      offset_ -= position_[axis] * strides_[axis];
      position_[axis] = 0;
    }
  }

 private:
  const BroadcastLayout& layout_;
  const int64_t* strides_;
  int64_t position_[BroadcastLayout::kMaxAxes];
  int64_t offset_ = 0;
};

// Reads one operand a tile at a time, broadcast to the result's shape and converted to the rule's
// dtype.
class OperandReader {
 public:
  void Open(const MapJob& job, int operand, DType dtype) {
    const MapJob::Array& array = job.operands[operand];
    stored_ = array.data != nullptr ? array.dtype : job.dtype;
    layout_ = &job.broadcast.layout();
    operand_ = operand;
    data_ = static_cast<const std::byte*>(
        array.data != nullptr ? array.data : static_cast<const void*>(&job.constant));
    width_ = SizeOf(stored_);
    convert_ = stored_ == dtype ? nullptr : Conversion(stored_, dtype);
    period_ = layout_->size;
    for (int axis = layout_->rank - 1; axis >= 0 && stride(axis) == 0; --axis) {
      period_ /= layout_->dims[axis];
    }
  }

  // Returns the values for `count` elements of the result from `first` on. They are valid until the
  // next call.
  const void* Read(int64_t first, int64_t count) {
    // A scalar or a short bias yields the same tile again and again, so the last tile is reused.
    const int64_t phase = first < period_ ? first : first % period_;
    if (phase == phase_ && count <= count_) return values_;
    phase_ = phase;
    count_ = count;
    values_ = ReadStored(first, count);
    if (convert_ != nullptr) {
      convert_(&values_, &converted_, count, false);
      values_ = &converted_;
    }
    return values_;
  }

 private:
  int64_t stride(int axis) const { return layout_->strides[operand_][axis]; }

  // Like Read, but leaves the values in their stored dtype.
  const void* ReadStored(int64_t first, int64_t count) {
    if (layout_->sizes[operand_] == layout_->size) return data_ + first * width_;
    const int64_t column = first % layout_->dims[0];
    const Cursor cursor(*layout_, operand_, first / layout_->dims[0]);
    if (stride(0) == 1 && column + count <= layout_->dims[0]) {
      return data_ + (cursor.offset() + column) * width_;
    }
    VisitWidth(stored_, [&]<typename Bits>(Bits) { Gather<Bits>(cursor, column, count); });
    return &gathered_;
  }

  template <typename Bits>
  void Gather(Cursor cursor, int64_t column, int64_t count) {
    const int64_t row_size = layout_->dims[0];
    const bool repeats = stride(0) == 0;
    const std::byte* const data = data_;
    std::byte* to = gathered_.bytes;
    for (; count > 0; column = 0, cursor.NextRow()) {
      const int64_t run = std::min(count, row_size - column);
      const std::byte* const row = data + cursor.offset() * sizeof(Bits);
      if (repeats) {
        Bits line[kCacheLine / sizeof(Bits)];
        Bits value;
        memcpy(&value, row, sizeof(value));
        std::ranges::fill(line, value);
        for (size_t i = 0; i < run * sizeof(Bits); i += kCacheLine)
          memcpy(to + i, line, kCacheLine);
      } else {
        memcpy(to, row + column * sizeof(Bits), run * sizeof(Bits));
      }
      to += run * sizeof(Bits);
      count -= run;
    }
  }

  const BroadcastLayout* layout_;
  int operand_;
  const std::byte* data_;
  DType stored_;
  int64_t width_;
  TileFunction convert_;
  int64_t period_;  // the operand's values repeat after this many elements of the result

  // These describe the tile that Read returned last.
  const void* values_ = nullptr;
  int64_t phase_ = 0;
  int64_t count_ = 0;

  TileBuffer gathered_;
  TileBuffer converted_;
};

// The loops that a job runs on each tile.
struct Pipeline {
  DType dtype;  // the dtype that `tile` reads
  Tile tile;
  TileFunction convert_result = nullptr;
};

// Returns whether the result and all the operands have one 16-bit dtype, which also holds the
// constant exactly.
bool IsAllNarrow(const MapJob& job) {
  const DType dtype = job.out.dtype;
  if (dtype == Widen(dtype) || job.dtype != Widen(dtype)) return false;
  for (const MapJob::Array& array : job.operands) {
    if (array.data != nullptr && array.dtype != dtype) return false;
  }
  const auto constant = CopyBits<float>(static_cast<uint32_t>(job.constant));
  return constant == (dtype == DType::kFloat16 ? static_cast<float>(Float16(constant))
                                               : static_cast<float>(BFloat16(constant)));
}

Pipeline PipelineOf(const MapJob& job) {
  if (job.rule == kMapRule<scalar::CopyRule>) {  // converts in one pass instead of three
    const DType from = job.operands[0].dtype;
    return {from, {.function = Conversion(from, job.out.dtype), .arity = 1}};
  }
  Tile tile = ScalarRule(job.rule, job.dtype);
  if (IsAllNarrow(job)) {  // widens, computes and narrows in one pass
    if (const TileFunction vector = VectorRule(job.rule, job.out.dtype)) {
      return {job.out.dtype, {.function = vector, .arity = tile.arity}};
    }
  }
  if (const TileFunction vector = VectorRule(job.rule, job.dtype)) tile.function = vector;
  const DType result = tile.writes_bool ? DType::kBool : job.dtype;
  return {job.dtype, tile, result == job.out.dtype ? nullptr : Conversion(result, job.out.dtype)};
}

int64_t WidestElement(const MapJob& job) {
  int64_t width = std::max(SizeOf(job.dtype), SizeOf(job.out.dtype));
  for (const MapJob::Array& array : job.operands) {
    if (array.data != nullptr) width = std::max(width, SizeOf(array.dtype));
  }
  return width;
}

int64_t BytesTouched(const MapJob& job) {
  const BroadcastLayout& layout = job.broadcast.layout();
  int64_t bytes = layout.size * SizeOf(job.out.dtype);
  for (int i = 0; i < kMaxOperands; ++i) bytes += layout.sizes[i] * SizeOf(job.operands[i].dtype);
  return bytes;
}

void MapRange(const MapJob& job, const Pipeline& pipeline, int64_t first, int64_t end) {
  const int arity = pipeline.tile.arity;
  OperandReader readers[kMaxOperands];
  for (int i = 0; i < arity; ++i) readers[i].Open(job, i, pipeline.dtype);
  TileBuffer result;
  const void* const results[] = {&result};

  // A tile is whole rows, or a part of one.
  const int64_t row_size = job.broadcast.layout().dims[0];
  const int64_t tile_size = kTileBytes / WidestElement(job);
  const int64_t rows = std::max<int64_t>(tile_size / row_size, 1);
  const int64_t width = SizeOf(job.out.dtype);
  const bool large = BytesTouched(job) >= kStreamedBytes;
  while (first < end) {
    const int64_t count = std::min({tile_size, rows * row_size - first % row_size, end - first});
    const void* operands[kMaxOperands];
    for (int i = 0; i < arity; ++i) operands[i] = readers[i].Read(first, count);
    void* const out = static_cast<std::byte*>(job.out.data) + first * width;
    const bool stream = large && (reinterpret_cast<int64_t>(out) | count) % kStreamAlignment == 0;
    if (pipeline.convert_result == nullptr) {
      pipeline.tile.function(operands, out, count, stream);
    } else {
      pipeline.tile.function(operands, &result, count, false);
      pipeline.convert_result(results, out, count, stream);
    }
    first += count;
  }
  if (large) FinishStreaming();
}

}  // namespace

void Map(const MapJob& job, Workers& workers) {
  // Ranges start at multiples of this, so threads share neither a cache line of the result nor a
  // complex number.
  constexpr int64_t kGrain = 64;
  const int64_t size = job.broadcast.layout().size;
  const Pipeline pipeline = PipelineOf(job);
  workers.ParallelFor((size + kGrain - 1) / kGrain, BytesTouched(job),
                      [&](int64_t begin, int64_t end) {
                        MapRange(job, pipeline, begin * kGrain, std::min(end * kGrain, size));
                      });
}

}  // namespace sparseops::cpu
