// The Map kernel's plain loop. It is included by map_scalar.cc, and once in each Highway target.

// Applies a rule to a tile one element at a time. The compiler vectorises the loop where it can.
template <typename Rule, typename T, size_t... kOperand>
void PlainLoop(const void* const* operands, void* out, int64_t count, bool /*stream*/) {
  using scalar::Convert;
  using Out = std::conditional_t<kIsPredicate<Rule>, BoolByte, T>;
  const T* const in[] = {static_cast<const T*>(operands[kOperand])...};
  Out* __restrict const to = static_cast<Out*>(out);
  if constexpr (kIsComplex<Rule>) {
    for (int64_t i = 0; i < count; i += 2) {
      const Complex<T> result = Rule::Apply(Complex<T>{in[kOperand][i], in[kOperand][i + 1]}...);
      to[i] = result.re;
      to[i + 1] = result.im;
    }
  } else {
    for (int64_t i = 0; i < count; ++i) {
      to[i] = Convert<Out>(Rule::Apply(Convert<scalar::ValueOf<T>>(in[kOperand][i])...));
    }
  }
}
