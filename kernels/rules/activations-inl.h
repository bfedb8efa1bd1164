// Element-wise rules for activations and their gradients.

struct ReluRule {
  static constexpr DTypeSet kTypes = kNumberTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    return AtLeast(x, Splat<V>(0));
  }
};

struct ReluGradRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V dy, V x) {
    return IfThenElse(x > Splat<V>(0), dy, Splat<V>(0));
  }
};

struct LeakyReluRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x, V slope) {
    return IfThenElse(x < Splat<V>(0), MulRule::Apply(x, slope), x);
  }
};

struct PReluRule : LeakyReluRule {
  static constexpr DTypeSet kTypes = kFloatTypes | kIndexTypes;
};

struct LeakyReluGradRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V dy, V y, V slope) {
    return IfThenElse(y > Splat<V>(0), dy, dy * slope);
  }
};

struct SigmoidRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    return Sigmoid(x);
  }
};

struct SigmoidGradRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V dy, V y) {
    return dy * (y * (Splat<V>(1) - y));
  }
};

struct TanhRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    return Tanh(x);
  }
};

struct TanhGradRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V dy, V y) {
    return dy * ((Splat<V>(1) - y) * (Splat<V>(1) + y));
  }
};

// Helpers for the standard normal distribution at a distance `a` from its mean. Computing the tail
// directly avoids the cancellation in 1 + erf(x).
struct Normal {
  // Returns |x|, clamped at the point where the density has underflowed to 0.
  template <typename V>
  static SPARSEOPS_HD V Distance(V x) {
    return AtMost(Abs(x), Splat<V>(std::is_same_v<V, double> ? 40 : 15));
  }

  // Returns P(X > a) in double precision.
  static SPARSEOPS_HD double Tail(double a) { return erfc(a * 0.7071067811865476) / 2; }

  // In single precision, P(X > a) is BellTimes(a, Top(a), Bottom(a)). The coefficients are a
  // minimax fit on [0, 14.5].
  template <typename V>
  static SPARSEOPS_HD V Top(V a) {
    return Polynomial(a, 0.5f, 0.43759495f, 0.18269013f, 0.040441807f, 0.0040856004f);
  }
  template <typename V>
  static SPARSEOPS_HD V Bottom(V a) {
    return Polynomial(a, 1.0f, 1.6730747f, 1.2002969f, 0.46802494f, 0.101379156f, 0.010240959f);
  }
};

struct GeluRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    const V a = Normal::Distance(x);
    V shortfall;  // relu(x) - gelu(x)
    if constexpr (std::is_same_v<V, double>) {
      shortfall = a * Normal::Tail(a);
    } else {
      shortfall = BellTimes(a, a * Normal::Top(a), Normal::Bottom(a));
    }
    return CopySign(AtLeast(x, Splat<V>(0)) - shortfall, x);
  }
};

struct GeluGradRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V dy, V x) {
    const V a = Normal::Distance(x);
    const V weight = a * Splat<V>(0.3989422804014327);  // 1 / sqrt(2 pi)
    V left;                                             // the slope at -a
    if constexpr (std::is_same_v<V, double>) {
      left = Normal::Tail(a) - BellTimes(a, weight, 1.0);
    } else {
      left = BellTimes(a, Normal::Top(a) - weight * Normal::Bottom(a), Normal::Bottom(a));
    }
    return dy * IfThenElse(x < Splat<V>(0), left, Splat<V>(1) - left);
  }
};

// The tanh form of GELU, as x * sigmoid(z) with z = kLinear * x + kCubic * x^3.
struct FastGeluRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  static constexpr double kLinear = 1.5957691216057308;  // 2 * sqrt(2 / pi)
  static constexpr double kCubic = kLinear * 0.044715;
  static constexpr double kFlat = 30;  // past it, the sigmoid is 0 or 1

  template <typename V>
  static SPARSEOPS_HD V Z(V x) {
    return x * Polynomial(x * x, kLinear, kCubic);
  }

  template <typename V>
  static SPARSEOPS_HD V Apply(V x) {
    return AtLeast(x, Splat<V>(-kFlat)) * Sigmoid(Z(x));
  }
};

struct FastGeluGradRule {
  static constexpr DTypeSet kTypes = kFloatTypes;
  template <typename V>
  static SPARSEOPS_HD V Apply(V dy, V x) {
    const V a = AtMost(Abs(x), Splat<V>(FastGeluRule::kFlat));
    const V sigmoid = Sigmoid(Neg(FastGeluRule::Z(a)));
    const V dz = Polynomial(a * a, FastGeluRule::kLinear, 3 * FastGeluRule::kCubic);
    const V left = sigmoid * (Splat<V>(1) - a * dz * (Splat<V>(1) - sigmoid));
    return dy * IfThenElse(x < Splat<V>(0), left, Splat<V>(1) - left);
  }
};
