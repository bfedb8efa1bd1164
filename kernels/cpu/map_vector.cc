// The Map kernel's loops for AVX2 and AVX-512. Older machines use the plain ones.
#include <algorithm>
#include <utility>

#include "hwy/cache_control.h"
#include "kernels/core/broadcast_layout.h"
#include "kernels/cpu/map_tiles.h"
#include "kernels/rules/map.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/map_vector.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace sparseops::cpu::HWY_NAMESPACE {
namespace {
#if HWY_TARGET <= HWY_AVX2

// Each file uses those before it.
// clang-format off
#include "kernels/cpu/vector-inl.h"
#include "kernels/cpu/math-inl.h"
#include "kernels/rules/pooling-inl.h"
#include "kernels/rules/map-inl.h"
#include "kernels/cpu/map_loop-inl.h"
// clang-format on

constexpr hn::RebindToSigned<decltype(kFloats)> kInts;

// A step of the loop takes two vectors, since a single long chain of dependent instructions would
// leave the processor waiting.
constexpr int64_t kStep = 2 * kLanes<Floats>;

template <typename T>
HWY_INLINE Floats Read(const T* from) {
  if constexpr (std::is_same_v<T, BoolByte>) {
    const auto bytes = hn::LoadU(hn::Rebind<uint8_t, decltype(kInts)>(), &from->byte);
    return hn::ConvertTo(kFloats, hn::Min(hn::PromoteTo(kInts, bytes), hn::Set(kInts, 1)));
  } else {
    return LoadAs<Floats>(from);
  }
}

template <typename V>
HWY_INLINE void Put(hn::TFromV<V>* to, V x, bool stream) {
  if (stream) {
    hn::Stream(x, hn::DFromV<V>(), to);
  } else {
    hn::StoreU(x, hn::DFromV<V>(), to);
  }
}

HWY_INLINE void Write(float* to, Floats x, bool stream) { Put(to, x, stream); }

HWY_INLINE void Write(BoolByte* to, FloatMask mask, bool /*stream*/) {
  const hn::Rebind<uint8_t, decltype(kInts)> bytes;
  const auto ones = hn::IfThenElseZero(hn::RebindMask(kInts, mask), hn::Set(kInts, 1));
  hn::StoreU(hn::DemoteTo(bytes, ones), bytes, &to->byte);
}

// Highway's conversion saturates.
HWY_INLINE void Write(int32_t* to, Floats x, bool stream) {
  Put(to, hn::ConvertTo(kInts, hn::IfThenZeroElse(hn::IsNaN(x), x)), stream);
}

HWY_INLINE void Write(Float16* to, Floats x, bool stream) {
  const auto halves = hn::DemoteTo(hn::Rebind<hwy::float16_t, decltype(kFloats)>(), x);
  Put(&to->bits, hn::BitCast(hn::Rebind<uint16_t, decltype(kFloats)>(), halves), stream);
}

// Rounds to nearest even by hand, because Highway's own conversion truncates.
HWY_INLINE void Write(BFloat16* to, Floats x, bool stream) {
  const hn::RebindToUnsigned<decltype(kFloats)> d;
  const hn::Rebind<uint16_t, decltype(d)> bits;
  const auto wide = hn::BitCast(d, x);
  const auto rounded = wide + hn::Set(d, 0x7fff) + (hn::ShiftRight<16>(wide) & hn::Set(d, 1));
  const auto result =
      hn::IfThenElse(hn::RebindMask(d, hn::IsNaN(x)), wide | hn::Set(d, 0x400000), rounded);
  Put(&to->bits, hn::DemoteTo(bits, hn::BitCast(kInts, hn::ShiftRight<16>(result))), stream);
}

HWY_INLINE Complex<Floats> ReadPairs(const float* from) {
  Complex<Floats> pairs;
  hn::LoadInterleaved2(kFloats, from, pairs.re, pairs.im);
  return pairs;
}

// Runs a tile that is shorter than one step of its loop, by copying it to padded buffers.
template <typename In, typename Out>
HWY_NOINLINE void RunPadded(TileFunction function, int arity, const void* const* operands,
                            void* out, int64_t count) {
  In in[kMaxOperands][kStep] = {};
  Out result[kStep];
  const void* const padded[] = {in[0], in[1], in[2]};
  for (int i = 0; i < arity; ++i) memcpy(in[i], operands[i], count * sizeof(In));
  function(padded, result, kStep, false);
  memcpy(out, result, count * sizeof(Out));
}

// Applies a rule to a tile. The last step overlaps the one before it, so every element goes through
// the same instructions.
template <typename Rule, typename In, typename Out, size_t... kOperand>
void ApplyRule(const void* const* operands, void* out, int64_t count, bool stream) {
  if (count < kStep) {
    return RunPadded<In, Out>(ApplyRule<Rule, In, Out, kOperand...>, sizeof...(kOperand), operands,
                              out, count);
  }
  const In* const in[] = {static_cast<const In*>(operands[kOperand])...};
  Out* const to = static_cast<Out*>(out);
  for (int64_t next = 0; next < count; next += kStep) {
    const int64_t i = std::min(next, count - kStep);
    if constexpr (kIsComplex<Rule>) {
      const Complex<Floats> result = Rule::Apply(ReadPairs(in[kOperand] + i)...);
      hn::StoreInterleaved2(result.re, result.im, kFloats, to + i);
    } else {
      const auto first = Rule::Apply(Read(in[kOperand] + i)...);
      const auto second = Rule::Apply(Read(in[kOperand] + i + kLanes<Floats>)...);
      Write(to + i, first, stream);
      Write(to + i + kLanes<Floats>, second, stream);
    }
  }
}

// Floats are computed as float32. A logical rule gets its plain loop, compiled for this target.
template <typename Rule, size_t... kOperand>
TileFunction FunctionOf(std::index_sequence<kOperand...> /*operands*/, DType dtype) {
  if constexpr (kRuleTakes<Rule, float>) {
    using Out = std::conditional_t<kIsPredicate<Rule>, BoolByte, float>;
    if (dtype == DType::kFloat32) return ApplyRule<Rule, float, Out, kOperand...>;
    if constexpr (!kIsPredicate<Rule> && !kIsComplex<Rule>) {
      if (dtype == DType::kFloat16) return ApplyRule<Rule, Float16, Float16, kOperand...>;
      if (dtype == DType::kBFloat16) return ApplyRule<Rule, BFloat16, BFloat16, kOperand...>;
    }
  } else if constexpr (kRuleTakes<Rule, BoolByte>) {
    if (dtype == DType::kBool) return PlainLoop<Rule, BoolByte, kOperand...>;
  }
  return nullptr;
}

template <typename... Rules>
TileFunction FunctionOf(RuleList<Rules...> /*rules*/, int rule, DType dtype) {
  static constexpr TileFunction (*kFunctions[])(DType) = {
      [](DType of) { return FunctionOf<Rules>(std::make_index_sequence<kArity<Rules>>(), of); }...};
  return kFunctions[rule](dtype);
}

TileFunction FindRule(int rule, DType dtype) { return FunctionOf(MapRules(), rule, dtype); }

TileFunction FindConversion(DType from, DType to) {
  if (to == DType::kFloat32) {
    if (from == DType::kFloat32) return ApplyRule<CopyRule, float, float, 0>;
    if (from == DType::kBool) return ApplyRule<CopyRule, BoolByte, float, 0>;
    if (from == DType::kFloat16) return ApplyRule<CopyRule, Float16, float, 0>;
    if (from == DType::kBFloat16) return ApplyRule<CopyRule, BFloat16, float, 0>;
  } else if (from == DType::kFloat32) {
    if (to == DType::kInt32) return ApplyRule<CopyRule, float, int32_t, 0>;
    if (to == DType::kFloat16) return ApplyRule<CopyRule, float, Float16, 0>;
    if (to == DType::kBFloat16) return ApplyRule<CopyRule, float, BFloat16, 0>;
  }
  return nullptr;
}

#else

TileFunction FindRule(int /*rule*/, DType /*dtype*/) { return nullptr; }
TileFunction FindConversion(DType /*from*/, DType /*to*/) { return nullptr; }

#endif
}  // namespace
}  // namespace sparseops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseops::cpu {

HWY_EXPORT(FindRule);
HWY_EXPORT(FindConversion);

void FinishStreaming() { hwy::FlushStream(); }

TileFunction VectorRule(int rule, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(FindRule)(rule, dtype);
}

TileFunction VectorConversion(DType from, DType to) {
  return HWY_DYNAMIC_DISPATCH(FindConversion)(from, to);
}

}  // namespace sparseops::cpu
#endif
