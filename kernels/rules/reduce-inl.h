// Reduces a short list, which several SIMD lanes or CUDA threads may share. A `Values` type
// presents the list. It has a first value, `seed`, and `count` more values behind operator[]. Its
// `Across` combines the totals of all the lanes or threads, and returns the result to each.

// Combines `term(value)` over the list. Taking four values at a time keeps the chain of dependent
// instructions short.
template <typename Rule, typename Values, typename Term>
SPARSEOPS_HD auto Fold(const Values& values, Term term) {
  auto total = term(values.seed);
  int64_t i = 0;
  for (; i + 4 <= values.count; i += 4) {
    const auto left = Rule::Apply(term(values[i]), term(values[i + 1]));
    const auto right = Rule::Apply(term(values[i + 2]), term(values[i + 3]));
    total = Rule::Apply(total, Rule::Apply(left, right));
  }
  for (; i < values.count; ++i) total = Rule::Apply(total, term(values[i]));
  return values.template Across<Rule>(total);
}

struct PlusRule {
  template <typename V>
  static SPARSEOPS_HD V Apply(V a, V b) {
    return SumRule::Combine(a, b);
  }
};

template <ReduceRule kRule>
struct TermOf {
  template <typename V>
  SPARSEOPS_HD V operator()(V x) const {
    if constexpr (kRule == ReduceRule::kAbsSum) {
      return AbsRule::Apply(x);
    } else if constexpr (kRule == ReduceRule::kSquareSum) {
      return MulRule::Apply(x, x);
    } else {
      return x;
    }
  }
};

template <typename V>
struct ShiftedExp {
  V shift;
  SPARSEOPS_HD V operator()(V x) const { return Exp(x - shift); }
};

template <ReduceRule kRule, typename Values>
SPARSEOPS_HD auto Reduced(const Values& values) {
  if constexpr (kRule == ReduceRule::kLogSumExp) {
    // Subtracting the maximum avoids overflow. That is skipped if the maximum is infinite or NaN.
    using V = decltype(values.seed);
    const V max = Reduced<ReduceRule::kMax>(values);
    const V shift = IfThenElse(IsNaN(max * Splat<V>(0)), Splat<V>(0), max);
    return Log(Fold<PlusRule>(values, ShiftedExp<V>{shift})) + shift;
  } else if constexpr (kRule == ReduceRule::kMax) {
    return Fold<MaximumRule>(values, TermOf<kRule>());
  } else if constexpr (kRule == ReduceRule::kMin) {
    return Fold<MinimumRule>(values, TermOf<kRule>());
  } else if constexpr (kRule == ReduceRule::kProduct) {
    return Fold<MulRule>(values, TermOf<kRule>());
  } else {
    return Fold<PlusRule>(values, TermOf<kRule>());
  }
}
