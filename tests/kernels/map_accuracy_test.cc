// Compares the element-wise functions with double precision, over the whole range of floats.
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "tests/support/backends.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

using Limits = std::numeric_limits<float>;
constexpr double kInf = Limits::infinity();

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double NormalCdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }
double FastGelu(double x) {
  const double u = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return std::max(x, -1e40) * Sigmoid(2 * u);
}

struct Function {
  const char* op;
  double ulps;  // the most that a float32 result may be off; 0.5 is correct rounding
  double (*reference)(double);
};

constexpr Function kFunctions[] = {
    {"abs", 0, std::fabs},
    {"neg", 0, [](double x) { return -x; }},
    {"sign", 0, [](double x) { return std::fabs(x) > 0 ? std::copysign(1, x) : x; }},
    {"ceil", 0, std::ceil},
    {"floor", 0, std::floor},
    {"round", 0, std::nearbyint},
    {"reciprocal", 0.5, [](double x) { return 1 / x; }},
    {"sqrt", 0.5, std::sqrt},
    {"exp", 2, std::exp},
    {"log", 2, std::log},
    {"sin", 3, std::sin},
    {"cos", 3, std::cos},
    {"erf", 6, std::erf},
    {"tanh", 6, std::tanh},
    {"relu", 0, [](double x) { return x < 0 ? 0 : x; }},
    {"leaky_relu", 0.5, [](double x) { return x > 0 ? x : x * 0.01f; }},
    {"sigmoid", 4, Sigmoid},
    {"gelu", 8, [](double x) { return std::max(x, -1e40) * NormalCdf(x); }},
    // For very negative x the cubic is large, and the exponential magnifies its rounding error.
    {"fast_gelu", 256, FastGelu},
};

Doubles Landmarks() {
  Doubles values = {Limits::quiet_NaN()};
  for (const double value :
       Doubles{0, Limits::denorm_min(), Limits::min(), 0.5, 1, 1.5, 2, 2.5, 3, 88.72283, 88.72284,
               103.9, 104, 0x1p17, 0x1p23 + 1, 0x1p24, 1e22, Limits::max(), kInf}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

double AnyFloat(std::mt19937& random) { return CopyBits<float>(static_cast<uint32_t>(random())); }

// Samples every magnitude, the ranges where the functions bend or underflow, and the zeros of sin
// and cos.
Tensor Samples() {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> uniform(-1, 1);
  Doubles values = Landmarks();
  for (int i = 0; i < 4000; ++i) {
    values.insert(values.end(), {AnyFloat(random), 4 * uniform(random), 16 * uniform(random),
                                 110 * uniform(random), random() % 100'000 * std::numbers::pi / 2});
  }
  return Floats(values);
}

// Returns the error in units of the last place of float32. A wrong sign or a wrong NaN is
// infinitely far off.
double UlpsOff(double actual, double expected) {
  if (std::isnan(actual) || std::isnan(expected)) {
    return std::isnan(actual) == std::isnan(expected) ? 0 : kInf;
  }
  if (std::signbit(actual) != std::signbit(expected)) return kInf;
  if (actual == static_cast<float>(expected)) return 0;
  return std::fabs(actual - expected) / std::ldexp(1, std::max(std::ilogb(expected), -126) - 23);
}

class MapAccuracyTest : public BackendTest {
 protected:
  void ExpectWithin(double ulps, const char* op, const Doubles& a, const Doubles& b,
                    double (*reference)(double, double)) {
    const Tensor x = Floats(a), y = Floats(b);
    const Doubles xs = Values(x), ys = Values(y), results = Values(Run(op, {{"a", x}, {"b", y}}));
    for (size_t i = 0; i < xs.size(); ++i) {
      ASSERT_LE(UlpsOff(results[i], reference(xs[i], ys[i])), ulps)
          << op << "(" << xs[i] << ", " << ys[i] << ") = " << results[i];
    }
  }

  static void AddLandmarkPairs(Doubles& a, Doubles& b) {
    const Doubles landmarks = Landmarks();
    for (const double x : landmarks) {
      a.insert(a.end(), landmarks.size(), x);
      b.insert(b.end(), landmarks.begin(), landmarks.end());
    }
  }
};

TEST_P(MapAccuracyTest, Float32IsWithinAFewUlps) {
  const Tensor x = Samples();
  const Doubles xs = Values(x);
  for (const auto& [op, ulps, reference] : kFunctions) {
    const Doubles ys = Values(Run(op, {{"x", x}}));
    for (size_t i = 0; i < xs.size(); ++i) {
      ASSERT_LE(UlpsOff(ys[i], reference(xs[i])), ulps) << op << "(" << xs[i] << ") = " << ys[i];
    }
  }
}

TEST_P(MapAccuracyTest, OtherFloatsAgreeWithTheReference) {
  std::mt19937 random(2);
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kFloat64}) {
    const Tensor x = RandomTensor(random, dtype, {301}, -9, 9);
    for (const auto& [op, ulps, reference] : kFunctions) {
      Doubles expected = Values(x);
      for (double& value : expected) value = reference(value);
      // The reference for leaky_relu uses a slope that was rounded to float32.
      const bool rounded = std::string_view(op) == "leaky_relu";
      EXPECT_TRUE(Near(Run(op, {{"x", x}}), expected, Tolerance(dtype) + (rounded ? 1e-8 : 0)))
          << op << " " << ToString(dtype);
    }
  }
}

TEST_P(MapAccuracyTest, SaturatingFunctionsReachTheirLimits) {
  const Tensor x = Floats({20, 1e30, kInf, -200, -kInf});
  EXPECT_THAT(Values(Run("tanh", {{"x", x}})), testing::ElementsAre(1, 1, 1, -1, -1));
  EXPECT_THAT(Values(Run("erf", {{"x", x}})), testing::ElementsAre(1, 1, 1, -1, -1));
  EXPECT_THAT(Values(Run("sigmoid", {{"x", x}})), testing::ElementsAre(1, 1, 1, 0, 0));
  for (const char* op : {"gelu_grad", "fast_gelu_grad"}) {
    EXPECT_THAT(Values(Run(op, {{"dy", Floats(Doubles(5, 2))}, {"x", x}})),
                testing::ElementsAre(2, 2, 2, 0, 0));
  }
}

TEST_P(MapAccuracyTest, GradientsAreTheSlopesOfTheirFunctions) {
  std::mt19937 random(3);
  const Tensor x = RandomTensor(random, DType::kFloat32, {1001}, -12, 12);
  const Tensor dy = RandomTensor(random, DType::kFloat32, {1001});
  const Doubles xs = Values(x);
  for (const std::string op : {"gelu", "fast_gelu", "sigmoid", "tanh"}) {
    const auto reference = std::ranges::find(kFunctions, op, &Function::op)->reference;
    Doubles expected = Values(dy);
    for (size_t i = 0; i < xs.size(); ++i) {
      expected[i] *= (reference(xs[i] + 1e-5) - reference(xs[i] - 1e-5)) / 2e-5;
    }
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      NamedTensor at = {"x", MakeTensor(dtype, xs, x.shape())};
      if (!op.ends_with("gelu")) at = {"y", Run(op, {at})};
      const Tensor dx = Run(op + "_grad", {{"dy", MakeTensor(dtype, Values(dy), dy.shape())}, at});
      EXPECT_TRUE(Near(dx, expected, dtype == DType::kFloat32 ? 1e-6 : 1e-9)) << op;
    }
  }
}

TEST_P(MapAccuracyTest, PowIsWithinAFewUlps) {
  std::mt19937 random(4);
  std::uniform_real_distribution<double> uniform(-1, 1);
  Doubles a, b;
  AddLandmarkPairs(a, b);
  for (int i = 0; i < 4000; ++i) {
    // Exponents that spread the results over the whole range, and a little past it.
    for (const double base : {std::fabs(AnyFloat(random)), 1 + uniform(random) / (1 << i % 20)}) {
      const double exponent = 155 * uniform(random) / std::log2(base);
      a.insert(a.end(), {base, -base});
      b.insert(b.end(), {exponent, std::round(exponent)});
    }
  }
  ExpectWithin(4, "pow", a, b, std::pow);
}

TEST_P(MapAccuracyTest, ModIsExact) {
  std::mt19937 random(5);
  Doubles a, b;
  AddLandmarkPairs(a, b);
  for (int i = 0; i < 4000; ++i) {
    const double divisor = AnyFloat(random);
    a.insert(a.end(), {AnyFloat(random), divisor * (random() >> i % 32)});
    b.insert(b.end(), 2, divisor);
  }
  ExpectWithin(0, "mod", a, b, std::fmod);
}

TEST_P(MapAccuracyTest, AResultDoesNotDependOnItsPositionOrItsNeighbours) {
  const Tensor x = Samples();
  for (const Function& function : kFunctions) {
    const Tensor whole = Run(function.op, {{"x", x}});
    int64_t first = 0;
    for (const int64_t count : {1, 1, 2, 3, 7, 9, 15, 17, 31, 33, 1027}) {
      const Tensor part = Tensor::View(DType::kFloat32, {count}, &x.span<float>()[first]);
      const Tensor y = Run(function.op, {{"x", part}});
      ASSERT_EQ(memcmp(y.data(), &whole.span<float>()[first], y.bytes()), 0)
          << function.op << " from " << first;
      first += count;
    }
  }
}

INSTANTIATE_ON_BACKENDS(MapAccuracyTest);

}  // namespace
}  // namespace sparseops
