// Element-wise rules on two or three inputs.

struct AddRule {
  static constexpr DTypeSet kTypes = kAllTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V a, V b, V alpha) {
    return V(Wrapping<V>(a) + Wrapping<V>(alpha) * Wrapping<V>(b));
  }
};

struct SubRule {
  static constexpr DTypeSet kTypes = kNumberTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V a, V b, V alpha) {
    return V(Wrapping<V>(a) - Wrapping<V>(alpha) * Wrapping<V>(b));
  }
};

struct MulRule {
  static constexpr DTypeSet kTypes = kAllTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V a, V b) {
    const Wrapping<V> product = Wrapping<V>(a) * Wrapping<V>(b);
    return V(product);
  }
};

// Validation refuses an integer divisor of 0. Even so, no pair of operands traps here.
struct DivRule {
  static constexpr DTypeSet kTypes = kNumberTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V a, V b) {
    if constexpr (std::is_integral_v<V>) {
      if (b == 0 || (std::is_signed_v<V> && b == V(-1))) return MulRule::Apply(a, b);
    }
    return V(a / b);
  }
};

// The result has the sign of a; for integers, that of b unless `fmod` is set.
struct ModRule {
  static constexpr DTypeSet kTypes = kNumberTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V a, V b, [[maybe_unused]] V fmod) {
    if constexpr (std::is_integral_v<V>) {
      const V rest = b == 0 || (std::is_signed_v<V> && b == V(-1)) ? V{0} : V(a % b);
      return fmod == 0 && rest != 0 && (rest > 0) != (b > 0) ? V(rest + b) : rest;
    } else {
      return Fmod(a, b);
    }
  }
};

struct PowRule {
  static constexpr DTypeSet kTypes = kNumberTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V base, V exponent) {
    if constexpr (std::is_integral_v<V>) {
      if constexpr (std::is_signed_v<V>) {
        if (exponent < 0 && base != 1 && base != -1) return 0;
      }
      V result = 1;
      for (auto bits = Wrapping<V>(exponent); bits != 0; bits >>= 1) {
        if ((bits & 1) != 0) result = MulRule::Apply(result, base);
        base = MulRule::Apply(base, base);
      }
      return result;
    } else {
      return Pow(base, exponent);
    }
  }
};

struct MinimumRule {
  static constexpr DTypeSet kTypes = kAllTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V a, V b) {
    return MinRule::Combine(a, b);
  }
};

struct MaximumRule {
  static constexpr DTypeSet kTypes = kAllTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V a, V b) {
    return MaxRule::Combine(a, b);
  }
};

struct EqualRule {
  static constexpr DTypeSet kTypes = kAllTypes;
  template <typename V>
  static SPARSEOPS_HD auto Apply(V a, V b) {
    return a == b;
  }
};

struct LessRule {
  static constexpr DTypeSet kTypes = kAllTypes;
  template <typename V>
  static SPARSEOPS_HD auto Apply(V a, V b) {
    return a < b;
  }
};

struct LessOrEqualRule {
  static constexpr DTypeSet kTypes = kAllTypes;
  template <typename V>
  static SPARSEOPS_HD auto Apply(V a, V b) {
    return a <= b;
  }
};

struct GreaterRule {
  static constexpr DTypeSet kTypes = kAllTypes;
  template <typename V>
  static SPARSEOPS_HD auto Apply(V a, V b) {
    return a > b;
  }
};

struct GreaterOrEqualRule {
  static constexpr DTypeSet kTypes = kAllTypes;
  template <typename V>
  static SPARSEOPS_HD auto Apply(V a, V b) {
    return a >= b;
  }
};

struct AndRule {
  static constexpr DTypeSet kTypes = {DType::kBool};
  template <typename V>
  static SPARSEOPS_HD V Apply(V a, V b) {
    return a & b;
  }
};

struct OrRule {
  static constexpr DTypeSet kTypes = {DType::kBool};
  template <typename V>
  static SPARSEOPS_HD V Apply(V a, V b) {
    return a | b;
  }
};

struct XorRule {
  static constexpr DTypeSet kTypes = {DType::kBool};
  template <typename V>
  static SPARSEOPS_HD V Apply(V a, V b) {
    return a ^ b;
  }
};

struct WhereRule {
  static constexpr DTypeSet kTypes = kAllTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V condition, V a, V b) {
    return IfThenElse(condition == Splat<V>(0), b, a);
  }
};

struct ComplexMulRule : ComplexRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD Complex<V> Apply(Complex<V> a, Complex<V> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
};

struct ComplexMulConjRule : ComplexRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD Complex<V> Apply(Complex<V> a, Complex<V> b) {
    return {a.re * b.re + a.im * b.im, a.im * b.re - a.re * b.im};
  }
};
