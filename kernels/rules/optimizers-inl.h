// The optimizers' formulas. A rule's `Step` updates the weights `w` and their slots `s`, given
// their summed gradient `g`. `kColumnSlots` is the number of slots that hold a value for each
// weight.

struct SgdRule {
  static constexpr int kColumnSlots = 0;
  template <typename V, typename T>
  static SPARSEOPS_HD void Step(const StepConstants<T>& c, V g, V& w, V* /*s*/) {
    w = w - Splat<V>(c.lr) * g;
  }
};

// Keras's form, whose slot holds the velocity.
template <bool kNesterov>
struct MomentumRule {
  static constexpr int kColumnSlots = 1;
  template <typename V, typename T>
  static SPARSEOPS_HD void Step(const StepConstants<T>& c, V g, V& w, V* s) {
    const V momentum = Splat<V>(c.momentum);
    const V descent = Splat<V>(c.lr) * g;
    s[0] = s[0] * momentum - descent;
    w = w + (kNesterov ? s[0] * momentum - descent : s[0]);
  }
};

struct AdagradRule {
  static constexpr int kColumnSlots = 1;
  template <typename V, typename T>
  static SPARSEOPS_HD void Step(const StepConstants<T>& c, V g, V& w, V* s) {
    s[0] = s[0] + g * g;
    w = w - Splat<V>(c.lr) * g / (Sqrt(s[0]) + Splat<V>(c.eps));
  }
};

// PyTorch's SparseAdam.
struct AdamRule {
  static constexpr int kColumnSlots = 2;
  template <typename V, typename T>
  static SPARSEOPS_HD void Step(const StepConstants<T>& c, V g, V& w, V* s) {
    s[0] = s[0] + Splat<V>(c.m_rate) * (g - s[0]);
    s[1] = s[1] + Splat<V>(c.v_rate) * (g * g - s[1]);
    w = w - Splat<V>(c.lr) * (s[0] / (Sqrt(s[1]) + Splat<V>(c.eps)));
  }
};

// TensorFlow's SparseApplyFtrlV2. The slots are accum and linear.
struct FtrlRule {
  static constexpr int kColumnSlots = 2;

  template <typename V, typename T>
  static SPARSEOPS_HD V Power(const StepConstants<T>& c, V accum) {
    return c.power == T{0.5} ? Sqrt(accum) : ExactPow(accum, Splat<V>(c.power));
  }

  template <typename V, typename T>
  static SPARSEOPS_HD V Quadratic(const StepConstants<T>& c, V accum_power) {
    return accum_power * Splat<V>(c.accum_scale) + Splat<V>(c.quadratic);
  }

  template <typename V, typename T>
  static SPARSEOPS_HD void Step(const StepConstants<T>& c, V g, V& w, V* s) {
    const V zero = Splat<V>(0);
    const V threshold = Splat<V>(c.threshold);
    const V old_power = Power(c, s[0]);
    s[0] = s[0] + g * g;
    const V new_power = Power(c, s[0]);
    const V shrunk = g + Splat<V>(c.shrinkage) * w;
    s[1] = s[1] + (shrunk * Splat<V>(c.grad_scale) -
                   (new_power - old_power) * Splat<V>(c.accum_scale) * w);
    const V quadratic = Quadratic(c, new_power);
    const V solved = (CopySign(threshold, s[1]) - s[1]) / quadratic;
    w = IfThenElse(quadratic == zero, w * Splat<V>(c.idle_keep),
                   IfThenElse(Abs(s[1]) <= threshold, zero, solved));
  }

  // Returns the value of the linear slot from which Step would compute the weight `w`.
  template <typename T>
  static SPARSEOPS_HD T LinearFor(const StepConstants<T>& c, T w, T accum_power) {
    if (w == 0) return 0;
    return -w * Quadratic(c, accum_power) - scalar::CopySign(c.threshold, w);
  }
};

// The form of FTRL that tables use. FtrlRule recomputes a weight from its slots and the settings,
// so altering a setting would move every weight. This rule substitutes LinearFor into that formula,
// and so steps from the weight itself. While the settings stay the same, the two differ only in
// rounding.
struct IncrementalFtrlRule {
  static constexpr int kColumnSlots = 2;

  template <typename V, typename T>
  static SPARSEOPS_HD void Step(const StepConstants<T>& c, V g, V& w, V* s) {
    const V zero = Splat<V>(0);
    const V largest = Splat<V>(FLT_MAX);
    const V threshold = Splat<V>(c.threshold);
    s[0] = s[0] + g * g;
    const V divisor = Min(FtrlRule::Power(c, s[0]) + Splat<V>(c.eps), largest);
    const V rate = Min(Splat<V>(c.lr) / divisor, largest);
    // `rest` is linear + w * quadratic. Unless the weight is 0, that follows from the weight's
    // sign, and the slot is not needed.
    const V rest = IfThenElse(w == zero, Max(Min(s[1], threshold), Splat<V>(-c.threshold)),
                              zero - CopySign(threshold, w));
    const V pull = (g + Splat<V>(c.shrinkage) * w) * Splat<V>(c.grad_scale) + rest;
    const V if_positive = w - rate * (pull + threshold);
    const V if_negative = w - rate * (pull - threshold);
    const V quadratic = Min(divisor * Splat<V>(c.accum_scale), largest);
    s[1] = Max(Min(pull - w * quadratic, largest), Splat<V>(-FLT_MAX));
    w = IfThenElse(divisor == zero, w,
                   IfThenElse(if_positive <= zero, Min(if_negative, zero), if_positive));
  }
};

// FBGEMM's row-wise Adagrad, with L2 weight decay. Its one slot holds a single number for the whole
// row. So a kernel sums `Square` over the row, calls `Rate` once, and then calls `Step` on every
// weight.
struct RowwiseAdagradRule {
  static constexpr int kColumnSlots = 0;
  template <typename V, typename T>
  static SPARSEOPS_HD V Square(const StepConstants<T>& c, V g, V w) {
    const V decayed = g + Splat<V>(c.weight_decay) * w;
    return decayed * decayed;
  }

  template <typename T>
  static SPARSEOPS_HD T Rate(const StepConstants<T>& c, T mean_square, T& accum) {
    accum += mean_square;
    return c.lr / (scalar::Sqrt(accum) + c.eps);
  }

  template <typename V, typename T>
  static SPARSEOPS_HD void Step(const StepConstants<T>& c, T rate, V g, V& w) {
    w = Splat<V>(1 - rate * c.weight_decay) * w - Splat<V>(rate) * g;
  }
};

// Calls `fn` with a value of the struct that implements `rule`.
template <typename Fn>
auto VisitStepRule(StepRule rule, Fn&& fn) {
  switch (rule) {
    case StepRule::kSgd:
      return fn(SgdRule{});
    case StepRule::kMomentum:
      return fn(MomentumRule<false>{});
    case StepRule::kNesterov:
      return fn(MomentumRule<true>{});
    case StepRule::kAdagrad:
      return fn(AdagradRule{});
    case StepRule::kRowwiseAdagrad:
      return fn(RowwiseAdagradRule{});
    case StepRule::kAdam:
      return fn(AdamRule{});
    case StepRule::kIncrementalFtrl:
      return fn(IncrementalFtrlRule{});
    case StepRule::kFtrl:
      break;
  }
  return fn(FtrlRule{});
}
