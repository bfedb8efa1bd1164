// The element-wise rules. See map.h for their form.

// With the conversions around it, this is `cast`.
struct CopyRule {
  static constexpr DTypeSet kTypes = kAllTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    return x;
  }
};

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

// Validation refuses an integer divisor of 0, but it could change afterwards in shared memory.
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

using MapRules = RuleList<CopyRule, AddRule, SubRule, MulRule, DivRule>;
