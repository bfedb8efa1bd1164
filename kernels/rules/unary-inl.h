// Element-wise rules on one input.

// The Map kernel converts its operands and its result, so this rule implements `cast`.
struct CopyRule {
  static constexpr DTypeSet kTypes = kAllTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    return x;
  }
};

struct NegRule {
  static constexpr DTypeSet kTypes = kNumberTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    if constexpr (std::is_integral_v<V>) {
      return V(0 - Wrapping<V>(x));
    } else {
      return Neg(x);
    }
  }
};

struct AbsRule {
  static constexpr DTypeSet kTypes = kNumberTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    if constexpr (std::is_integral_v<V>) {
      return x > 0 ? x : NegRule::Apply(x);
    } else {
      return Abs(x);
    }
  }
};

// Zero and NaN stay as they are.
struct SignRule {
  static constexpr DTypeSet kTypes = kNumberTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    const V zero = Splat<V>(0);
    return IfThenElse(x > zero, Splat<V>(1), IfThenElse(zero > x, Splat<V>(-1), x));
  }
};

struct CeilRule {
  static constexpr DTypeSet kTypes = kNumberTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    if constexpr (std::is_integral_v<V>) {
      return x;
    } else {
      return Ceil(x);
    }
  }
};

struct FloorRule {
  static constexpr DTypeSet kTypes = kNumberTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    if constexpr (std::is_integral_v<V>) {
      return x;
    } else {
      return Floor(x);
    }
  }
};

struct RoundRule {
  static constexpr DTypeSet kTypes = kNumberTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    if constexpr (std::is_integral_v<V>) {
      return x;
    } else {
      return Round(x);
    }
  }
};

struct ReciprocalRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    return Splat<V>(1) / x;
  }
};

struct SqrtRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    return Sqrt(x);
  }
};

struct ExpRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    return Exp(x);
  }
};

struct LogRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    return Log(x);
  }
};

struct ErfRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    return Erf(x);
  }
};

struct SinRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    return Sin(x);
  }
};

struct CosRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    return Cos(x);
  }
};

struct NotRule {
  static constexpr DTypeSet kTypes = {DType::kBool};
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    return !x;
  }
};
