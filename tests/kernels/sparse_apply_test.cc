#include <algorithm>
#include <cmath>
#include <map>

#include "tests/support/backends.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

using testing::ElementsAre;

// An op, and its step on one weight as its upstream documents it.
struct Reference {
  std::string op;
  std::vector<std::string> slots;
  Attributes attributes;
  std::function<void(double g, double& w, double& s0, double& s1)> step;
};

Reference Ftrl(double power, bool multiply) {
  constexpr double kLr = 0.3, kL1 = 0.2, kL2 = 0.1, kShrinkage = 0.05;
  return {"sparse_apply_ftrl",
          {"accum", "linear"},
          {{"lr", kLr},
           {"l1", kL1},
           {"l2", kL2},
           {"l2_shrinkage", kShrinkage},
           {"lr_power", -power},
           {"multiply_linear_by_lr", multiply}},
          [=](double g, double& w, double& n, double& z) {
            const double sigma = std::pow(n + g * g, power) - std::pow(n, power);
            const double shrunk = g + 2 * kShrinkage * w;
            n += g * g;
            if (multiply) {
              z += shrunk * kLr - sigma * w;
              w = (std::clamp(z, -kL1 * kLr, kL1 * kLr) - z) / (std::pow(n, power) + 2 * kL2 * kLr);
            } else {
              z += shrunk - sigma * w / kLr;
              w = (std::clamp(z, -kL1, kL1) - z) / (std::pow(n, power) / kLr + 2 * kL2);
            }
          }};
}

Reference Momentum(bool nesterov) {
  return {"sparse_apply_keras_momentum",
          {"accum"},
          {{"lr", 0.1}, {"momentum", 0.9}, {"use_nesterov", nesterov}},
          [=](double g, double& w, double& a, double& /*unused*/) {
            a = 0.9 * a - 0.1 * g;
            w += nesterov ? 0.9 * a - 0.1 * g : a;
          }};
}

std::vector<Reference> References() {
  return {
      {"sparse_apply_sgd",
       {},
       {{"lr", 0.1}},
       [](double g, double& w, double& /*unused*/, double& /*unused*/) { w -= 0.1 * g; }},
      Momentum(false),
      Momentum(true),
      {"sparse_apply_adagrad",
       {"accum"},
       {{"lr", 0.1}, {"epsilon", 0.01}},
       [](double g, double& w, double& a, double& /*unused*/) {
         a += g * g;
         w -= 0.1 * g / (std::sqrt(a) + 0.01);
       }},
      {"sparse_apply_adam",
       {"m", "v"},
       {{"lr", 0.1}, {"beta1", 0.8}, {"beta2", 0.9}, {"epsilon", 0.01}, {"step", 2}},
       [](double g, double& w, double& m, double& v) {
         m = 0.8 * m + 0.2 * g;
         v = 0.9 * v + 0.1 * g * g;
         w -= 0.1 * std::sqrt(1 - 0.81) / (1 - 0.64) * m / (std::sqrt(v) + 0.01);
       }},
      Ftrl(0.5, false),
      Ftrl(0.5, true),
      Ftrl(0.3, false),
      Ftrl(0, true),
  };
}

class SparseApplyTest : public BackendTest {
 protected:
  std::mt19937 random_{3};

  void Check(Reference reference, DType dtype, int64_t rows, int64_t dim, int64_t count,
             bool in_order, double slack = 1) {
    SCOPED_TRACE(Cat(reference.op, " ", dtype, " dim ", dim, in_order ? " in order" : ""));
    const Int64s indices = RandomIndices(random_, count, rows);
    const Tensor grad = RandomTensor(random_, dtype, {count, dim});
    std::vector<NamedTensor> inputs = {{"var", RandomTensor(random_, dtype, {rows, dim})}};
    for (const std::string& slot : reference.slots) {
      inputs.push_back({slot, RandomTensor(random_, dtype, {rows, dim}, 0.1, 1)});
    }
    std::vector<Doubles> state(3, Doubles(rows * dim));
    for (size_t i = 0; i < inputs.size(); ++i) state[i] = Values(inputs[i].tensor);

    const auto step = [&](int64_t at, double g) {
      reference.step(g, state[0][at], state[1][at], state[2][at]);
    };
    const Doubles gradients = Values(grad);
    std::map<int64_t, double> sums;
    for (int64_t i = 0; i < count * dim; ++i) {
      const int64_t at = indices[i / dim] * dim + i % dim;
      in_order ? step(at, gradients[i]) : void(sums[at] += gradients[i]);
    }
    for (const auto& [at, sum] : sums) step(at, sum);

    inputs.insert(inputs.end(), {{"grad", grad}, {"indices", Longs(indices)}});
    reference.attributes["duplicates"] = in_order ? "in_order" : "sum";
    const Tensors outputs = Must(Call(reference.op, inputs, reference.attributes));
    ASSERT_EQ(outputs.size(), 1 + reference.slots.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_EQ(outputs[i].dtype(), dtype);
      EXPECT_TRUE(Near(outputs[i], state[i], Tolerance(dtype) * slack)) << "output " << i;
    }
  }
};

TEST_P(SparseApplyTest, MatchesTheReferenceAtEveryWidth) {
  for (const Reference& reference : References()) {
    for (const bool in_order : {false, true}) {
      for (const int64_t dim : {1, 3, 4, 8, 13, 16, 31, 70}) {
        Check(reference, DType::kFloat32, 9, dim, 14, in_order);
      }
      for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kFloat64}) {
        Check(reference, dtype, 9, 5, 14, in_order);
      }
    }
  }
}

TEST_P(SparseApplyTest, VeryFrequentRows) {
  Check(Ftrl(0.5, false), DType::kFloat32, 3, 12, 4000, false, 10);
  Check(Momentum(false), DType::kFloat64, 3, 2, 4000, true, 10);
}

TEST_P(SparseApplyTest, JobLargeEnoughToBeSplit) {
  Check(Ftrl(0.5, false), DType::kFloat32, 3000, 48, 3000, false);
}

TEST_P(SparseApplyTest, NoIndicesOrNoColumnsChangeNothing) {
  Check(Ftrl(0.5, false), DType::kFloat32, 4, 2, 0, false);
  Check(Ftrl(0.5, false), DType::kFloat32, 4, 0, 3, false);
}

TEST_P(SparseApplyTest, RowwiseAdagradKeepsOneNumberARow) {
  for (const int64_t dim : {1, 6, 37, 300}) {
    const Tensor var = RandomTensor(random_, DType::kFloat32, {2, dim});
    const Tensor grad = RandomTensor(random_, DType::kFloat32, {2, dim});
    Doubles w = Values(var);
    const Doubles g = Values(grad);
    double accum = 0.5;
    for (int64_t i = 0; i < dim; ++i)
      accum += std::pow(g[i] + g[dim + i] + 0.2 * w[dim + i], 2) / dim;
    const double rate = 0.1 / (std::sqrt(accum) + 1e-8);
    for (int64_t i = 0; i < dim; ++i) w[dim + i] -= rate * (g[i] + g[dim + i] + 0.2 * w[dim + i]);

    const Tensors outputs = Must(Call(
        "sparse_apply_rowwise_adagrad",
        {{"var", var}, {"accum", Floats({2, 0.5})}, {"grad", grad}, {"indices", Longs({1, 1})}},
        {{"lr", 0.1}, {"weight_decay", 0.2}}));
    EXPECT_TRUE(Near(outputs[0], w, 1e-5)) << dim;
    EXPECT_TRUE(Near(outputs[1], {2, accum}, 1e-5)) << dim;
  }
}

TEST_P(SparseApplyTest, BadIndexIsNamedAndChangesNothing) {
  for (const Reference& reference : References()) {
    std::vector<NamedTensor> inputs = {{"var", Floats({1, 2, 3, 4})}};
    for (const std::string& slot : reference.slots) inputs.push_back({slot, Floats({1, 2, 3, 4})});
    const size_t state = inputs.size();
    inputs.insert(inputs.end(), {{"grad", Floats({1, 1, 1})}, {"indices", Longs({0, 0, 7})}});
    EXPECT_TRUE(Refused(Call(reference.op, inputs, reference.attributes),
                        {reference.op + ": indices[2] = 7 is not in [0, 4)"}));
    for (size_t i = 0; i < state; ++i)
      EXPECT_THAT(Values(inputs[i].tensor), ElementsAre(1, 2, 3, 4));
  }
}

TEST_P(SparseApplyTest, FtrlWithoutAnyHistoryGivesZeroNotNan) {
  const std::vector<NamedTensor> inputs = {{"var", Floats({3})},
                                           {"accum", Floats({0})},
                                           {"linear", Floats({0})},
                                           {"grad", Floats({0})},
                                           {"indices", Longs({0})}};
  EXPECT_THAT(Values(Run("sparse_apply_ftrl", inputs, {{"lr", 1.0}})), ElementsAre(0));
  for (const double lr : {0.0, -1.0, 1e-60, 1e60, double{NAN}}) {
    EXPECT_TRUE(Refused(Call("sparse_apply_ftrl", inputs, {{"lr", lr}}), {"lr = "})) << lr;
  }
}

TEST_P(SparseApplyTest, AdamWithATinyRateKeepsTheWeights) {
  for (const double lr : {0.0, 1e-38}) {
    const Tensors outputs = Must(Call("sparse_apply_adam",
                                      {{"var", Floats({1, 2})},
                                       {"m", Floats({0, 0})},
                                       {"v", Floats({0, 0})},
                                       {"grad", Floats({0, 4})},
                                       {"indices", Longs({0, 1})}},
                                      {{"lr", lr}, {"step", 1}}));
    EXPECT_THAT(Values(outputs[0]), ElementsAre(1, 2));
    EXPECT_TRUE(Near(outputs[1], {0, 0.4}, 1e-6));
    EXPECT_TRUE(Near(outputs[2], {0, 0.016}, 1e-6));
  }
}

INSTANTIATE_ON_BACKENDS(SparseApplyTest);

}  // namespace
}  // namespace sparseops
