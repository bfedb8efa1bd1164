// Evaluates c0 + c1 x + c2 x^2 + ... by Horner's rule.
template <typename V, typename... Rest>
SPARSEOPS_HD V Polynomial([[maybe_unused]] V x, double c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat<V>(c0);
  } else {
    return MulAdd(Polynomial(x, rest...), x, Splat<V>(c0));
  }
}
