// Between values and codes, which are whole numbers held in floats.

// The code before it is rounded. Only a float16 scale and bias can put it outside [0, top].
template <bool kClamp = true, typename V>
SPARSEOPS_HD V Unrounded(V x, RowEncoding encoding) {
  const V code = (x - Splat<V>(encoding.stored.bias)) * Splat<V>(encoding.inverse);
  return kClamp ? AtMost(AtLeast(code, Splat<V>(0)), Splat<V>(encoding.top)) : code;
}

template <typename V>
SPARSEOPS_HD V Encode(V x, RowEncoding encoding) {
  return Round(Unrounded(x, encoding));
}

// Rounded once, as PyTorch's is.
template <typename V>
SPARSEOPS_HD V Decode(V code, RowScale scale) {
  return MulAdd(code, Splat<V>(scale.scale), Splat<V>(scale.bias));
}
