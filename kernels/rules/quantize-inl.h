// Between values and codes, which are whole numbers held in floats.

template <typename V>
SPARSEOPS_HD V Encode(V x, RowEncoding encoding) {
  const V code = Round((x - Splat<V>(encoding.stored.bias)) * Splat<V>(encoding.inverse));
  return AtMost(AtLeast(code, Splat<V>(0)), Splat<V>(encoding.top));
}

// Rounded once, as PyTorch's is.
template <typename V>
SPARSEOPS_HD V Decode(V code, RowScale scale) {
  return MulAdd(code, Splat<V>(scale.scale), Splat<V>(scale.bias));
}
