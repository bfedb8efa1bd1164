// The Map kernel's plain loops, which cover every rule and dtype on every CPU.
#include <utility>

#include "kernels/cpu/map_tiles.h"
#include "kernels/rules/map.h"

namespace sparseops::cpu {
namespace {

#include "kernels/cpu/map_loop-inl.h"

template <typename Rule>
Tile TileOf(DType dtype) {
  return VisitDType(dtype, []<typename T>(T) -> Tile {
    if constexpr (kRuleTakes<Rule, T> && std::is_same_v<T, Widened<T>>) {
      return []<size_t... kOperand>(std::index_sequence<kOperand...>)->Tile {
        return {PlainLoop<Rule, T, kOperand...>, kArity<Rule>, kIsPredicate<Rule>};
      }
      (std::make_index_sequence<kArity<Rule>>());
    } else {
      return {};
    }
  });
}

template <typename... Rules>
Tile TileOf(RuleList<Rules...> /*rules*/, int rule, DType dtype) {
  static constexpr Tile (*kTiles[])(DType) = {TileOf<Rules>...};
  return kTiles[rule](dtype);
}

template <typename From, typename To>
void ConvertTile(const void* const* operands, void* out, int64_t count, bool /*stream*/) {
  const auto* const from = static_cast<const From*>(operands[0]);
  if constexpr (std::is_same_v<From, To> && !std::is_same_v<To, BoolByte>) {
    memcpy(out, from, count * sizeof(To));
  } else {
    To* __restrict const to = static_cast<To*>(out);
    for (int64_t i = 0; i < count; ++i) to[i] = scalar::Convert<To>(from[i]);
  }
}

}  // namespace

Tile ScalarRule(int rule, DType dtype) { return TileOf(scalar::MapRules(), rule, dtype); }

TileFunction ScalarConversion(DType from, DType to) {
  return VisitDType(from, [to]<typename From>(From) {
    return VisitDType(to, []<typename To>(To) -> TileFunction { return ConvertTile<From, To>; });
  });
}

}  // namespace sparseops::cpu
