// Every element-wise rule. See map.h for their form.

#include "kernels/rules/binary-inl.h"
#include "kernels/rules/unary-inl.h"
// This include depends on those above, so it must not be sorted with them.
#include "kernels/rules/activations-inl.h"

// Each back end compiles the rules in this list, and a MapJob names one by its position.
using MapRules = RuleList<
    // binary-inl.h
    AddRule, SubRule, MulRule, DivRule, ModRule, PowRule, MinimumRule, MaximumRule, EqualRule,
    LessRule, LessOrEqualRule, GreaterRule, GreaterOrEqualRule, AndRule, OrRule, XorRule, WhereRule,
    ComplexMulRule, ComplexMulConjRule,
    // unary-inl.h
    CopyRule, NegRule, AbsRule, SignRule, CeilRule, FloorRule, RoundRule, ReciprocalRule, SqrtRule,
    ExpRule, LogRule, ErfRule, SinRule, CosRule, NotRule,
    // activations-inl.h
    ReluRule, ReluGradRule, LeakyReluRule, PReluRule, LeakyReluGradRule, SigmoidRule,
    SigmoidGradRule, TanhRule, TanhGradRule, GeluRule, GeluGradRule, FastGeluRule,
    FastGeluGradRule>;
