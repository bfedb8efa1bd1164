// The types that describe an optimizer step, and the formulas of optimizers-inl.h for plain
// numbers.
#pragma once

#include <cfloat>

#include "kernels/rules/scalar.h"

namespace sparseops {

// A slot is an array of state that an optimizer keeps for each row, such as Adam's `m` or `v`.
inline constexpr int kMaxSlots = 2;

enum class StepRule : uint8_t {
  kSgd,
  kMomentum,
  kNesterov,
  kAdagrad,
  kRowwiseAdagrad,
  kAdam,
  kIncrementalFtrl,
  kFtrl
};

// The constants of one step, worked out on the host. A rule reads those that it needs.
template <typename T>
struct StepConstants {
  T lr;   // for Adam, with its bias correction; for FTRL, divided by grad_scale
  T eps;  // for FTRL, beta + 2 * l2 * lr
  T momentum;
  T weight_decay;
  T m_rate;  // 1 - beta1
  T v_rate;  // 1 - beta2

  // FTRL. Both of TensorFlow's forms are one formula: they differ in where lr goes.
  T power;        // -lr_power
  T shrinkage;    // 2 * l2_shrinkage
  T grad_scale;   // 1, or lr with multiply_linear_by_lr
  T accum_scale;  // 1 / lr, or 1
  T threshold;    // l1 * grad_scale
  T quadratic;    // (2 * l2 + beta / lr) * grad_scale
  T idle_keep;    // 1 to keep a weight that the slots cannot determine yet, 0 to zero it

  template <typename U>
  StepConstants<U> As() const {
    return {U(lr),        U(eps),       U(momentum),  U(weight_decay), U(m_rate),
            U(v_rate),    U(power),     U(shrinkage), U(grad_scale),   U(accum_scale),
            U(threshold), U(quadratic), U(idle_keep)};
  }
};

namespace scalar {
#include "kernels/rules/optimizers-inl.h"
}  // namespace scalar

}  // namespace sparseops
