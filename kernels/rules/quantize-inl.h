// Converts between values and quantized codes. Here a code is a whole number held in a float.

// Returns a value's code before rounding. It needs clamping to [0, top] only if the scale and the
// bias were rounded to float16.
template <bool kClamp = true, typename V>
SPARSEOPS_HD V Unrounded(V x, RowEncoding encoding) {
  const V code = (x - Splat<V>(encoding.stored.bias)) * Splat<V>(encoding.inverse);
  return kClamp ? AtMost(AtLeast(code, Splat<V>(0)), Splat<V>(encoding.top)) : code;
}

template <typename V>
SPARSEOPS_HD V Encode(V x, RowEncoding encoding) {
  return Round(Unrounded(x, encoding));
}

// This uses a fused multiply-add, so that it rounds once, as PyTorch does.
template <typename V>
SPARSEOPS_HD V Decode(V code, RowScale scale) {
  return MulAdd(code, Splat<V>(scale.scale), Splat<V>(scale.bias));
}
