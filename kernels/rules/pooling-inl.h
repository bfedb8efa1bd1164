// The rules that reduce a bag. The result starts as the first row, and `Combine` folds in each of
// the others.

struct SumRule {
  template <typename V>
  static SPARSEOPS_HD V Combine(V total, V x) {
    if constexpr (std::is_integral_v<V>) {  // wraps instead of overflowing
      using Unsigned = std::make_unsigned_t<V>;
      return static_cast<V>(static_cast<Unsigned>(total) + static_cast<Unsigned>(x));
    } else {
      return total + x;
    }
  }
};

// A NaN wins from any position, and the earlier of two equal values wins.
struct MaxRule {
  template <typename V>
  static SPARSEOPS_HD V Combine(V best, V x) {
    return IfThenElse(Or(x > best, IsNaN(x)), x, best);
  }
};

struct MinRule {
  template <typename V>
  static SPARSEOPS_HD V Combine(V best, V x) {
    return IfThenElse(Or(x < best, IsNaN(x)), x, best);
  }
};

template <typename Fn>
auto VisitReduction(Reduction reduction, Fn&& fn) {
  if (reduction == Reduction::kMax) return fn(MaxRule{});
  if (reduction == Reduction::kMin) return fn(MinRule{});
  return fn(SumRule{});
}
