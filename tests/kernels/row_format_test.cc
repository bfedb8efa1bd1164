// Tests the bytes of 16-bit and quantized rows, and pooling and training them.
#include "kernels/ops/row_format.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "kernels/backend/salt.h"
#include "kernels/ops/optimizer.h"
#include "kernels/ops/step.h"
#include "kernels/rules/rounding.h"
#include "kernels/rules/row_sum.h"
#include "tests/support/backends.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

using enum RowFormat;
using testing::ElementsAre;
using Bytes = std::vector<uint8_t>;
using Row = std::vector<float>;

constexpr RowFormat kFormats[] = {kFloat32, kFloat16, kBFloat16, kInt8, kInt4};

Bytes Encoded(RowFormat format, const Row& row) {
  Bytes bytes(RowBytes(format, std::ssize(row)), 0xee);
  Must(EncodeRow(format, row, reinterpret_cast<std::byte*>(bytes.data())));
  return bytes;
}

Row Decoded(RowFormat format, const uint8_t* stored, int64_t dim) {
  Row row(dim);
  DecodeRow(format, reinterpret_cast<const std::byte*>(stored), row);
  return row;
}

Row RandomRow(std::mt19937& random, int64_t dim, float bound = 1) {
  Row row(dim);
  for (float& x : row) x = std::uniform_real_distribution<float>(-bound, bound)(random);
  return row;
}

Bytes BytesOf(const Row& row) { return Encoded(kFloat32, row); }

void Append(Bytes& bytes, const Bytes& more) {
  bytes.insert(bytes.end(), more.begin(), more.end());
}

TEST(RowFormatTest, NamesRoundTrip) {
  for (const RowFormat format : kFormats) EXPECT_EQ(Must(ParseRowFormat(ToString(format))), format);
  EXPECT_EQ(ToString(kBFloat16), "bfloat16");
  EXPECT_TRUE(Refused(ParseRowFormat("int2"), {"int2", "float16", "int4"}));
}

TEST(RowFormatTest, QuantizedRowsHavePyTorchsBytes) {
  const Row row = {0.1, -1.5, 2.25, 0.7, 3.0, -0.3, 1.1, 2.9};
  EXPECT_THAT(Encoded(kInt8, row),
              ElementsAre(91, 0, 212, 125, 255, 68, 147, 249, 145, 144, 144, 60, 0, 0, 192, 191));
  EXPECT_THAT(Encoded(kInt4, row), ElementsAre(5, 124, 79, 249, 205, 52, 0, 190));
}

TEST(RowFormatTest, CodesArePaddedWithZerosToWholeWords) {
  EXPECT_THAT(Encoded(kInt8, {255, 0, 7}), ElementsAre(255, 0, 7, 0, 0, 0, 0x80, 0x3f, 0, 0, 0, 0));
  EXPECT_THAT(Encoded(kInt4, {15, 0, 7}), ElementsAre(0x0f, 0x07, 0, 0, 0, 0x3c, 0, 0));
  EXPECT_THAT(Encoded(kFloat16, {1, -2, 0}), ElementsAre(0, 0x3c, 0, 0xc0, 0, 0));
  EXPECT_THAT(Encoded(kBFloat16, {1}), ElementsAre(0x80, 0x3f));
}

TEST(RowFormatTest, ValuesComeBackWithinHalfAStep) {
  std::mt19937 random(1);
  const std::pair<RowFormat, double> bounds[] = {
      {kFloat32, 0}, {kFloat16, 0x1p-12}, {kBFloat16, 0x1p-9}, {kInt8, 1. / 254}, {kInt4, 0.0675}};
  for (const auto& [format, bound] : bounds) {
    for (int64_t dim = 1; dim <= 140; ++dim) {
      const Row row = RandomRow(random, dim);
      const Row back = Decoded(format, Encoded(format, row).data(), dim);
      EXPECT_THAT(back, testing::Pointwise(testing::FloatNear(bound), row)) << ToString(format);
    }
  }
}

TEST(RowFormatTest, WhatDoesNotFitIsRefusedAndWritesNothing) {
  const auto encode = [](RowFormat format, float value, int64_t column) {
    Row row(70, -1);
    row[column] = value;
    std::vector<std::byte> out(RowBytes(format, 70), std::byte{9});
    absl::Status status = EncodeRow(format, row, out.data());
    EXPECT_EQ(std::ranges::count(out, std::byte{9}) == std::ssize(out), !status.ok());
    return status;
  };
  for (const int64_t column : {0, 37, 69}) {
    const std::string where = Cat("column ", column, " ");
    EXPECT_TRUE(encode(kFloat16, 65519, column).ok());
    EXPECT_TRUE(Refused(encode(kFloat16, -65520, column), {where, "-65520", "float16"}));
    EXPECT_TRUE(Refused(encode(kBFloat16, 3.4e38, column), {where, "bfloat16"}));
    EXPECT_TRUE(Refused(encode(kInt4, 1e6, column), {"[-1, 1e+06]", "float16", "int4"}));
    EXPECT_TRUE(Refused(encode(kInt4, -7e4, column), {"[-70000, -1]"}));
    for (const float odd : {NAN, -NAN, INFINITY, -INFINITY}) {
      EXPECT_TRUE(encode(kFloat16, odd, column).ok());
      EXPECT_TRUE(Refused(encode(kInt8, odd, column), {where, "finite"}));
      EXPECT_TRUE(Refused(encode(kInt4, odd, column), {where, "finite"}));
    }
  }
  std::byte out[12];
  EXPECT_TRUE(Refused(EncodeRow(kInt8, Row{-3e38, 3e38}, out), {"float32", "int8"}));
}

// With evenly spread noise, each neighbour must be chosen exactly in proportion to its nearness.
template <typename Half>
void ExpectUnbiased(float x) {
  constexpr uint32_t kDraws = 1 << 12;
  double total = 0;
  uint16_t low = UINT16_MAX;
  uint16_t high = 0;
  for (uint32_t draw = 0; draw < kDraws; ++draw) {
    const uint16_t bits = scalar::RoundAtRandom<Half>(x, draw << 20 | 1 << 19);
    total += static_cast<float>(CopyBits<Half>(bits));
    low = std::min(low, bits);
    high = std::max(high, bits);
  }
  const double spacing = std::abs(static_cast<float>(CopyBits<Half>(uint16_t(low + 1))) -
                                  static_cast<float>(CopyBits<Half>(low)));
  EXPECT_LE(high - low, 1) << x;
  EXPECT_NEAR(total / kDraws, x, spacing / kDraws) << x;
}

TEST(RoundingTest, IsUnbiasedInEveryBinade) {
  std::mt19937 random(2);
  for (int exponent = -140; exponent < 127; ++exponent) {
    for (const float fraction : {RandomRow(random, 1)[0], 0.99999f}) {
      ExpectUnbiased<BFloat16>(std::ldexp(fraction, exponent));
      if (exponent > -40 && exponent < 16) ExpectUnbiased<Float16>(std::ldexp(fraction, exponent));
    }
  }
}

template <typename Half>
void ExpectStoredValuesStay() {
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    const auto x = static_cast<float>(CopyBits<Half>(static_cast<uint16_t>(bits)));
    for (const uint32_t noise : {0u, UINT32_MAX}) {
      ASSERT_EQ(scalar::RoundAtRandom<Half>(x, noise), std::isnan(x) ? 0x7fff : bits);
    }
  }
}

TEST(RoundingTest, KeepsWhatCanBeStoredAndNeverOverflows) {
  ExpectStoredValuesStay<Float16>();
  ExpectStoredValuesStay<BFloat16>();
  EXPECT_EQ(scalar::RoundAtRandom<Float16>(65505, UINT32_MAX), 0x7bff);
  EXPECT_EQ(scalar::RoundAtRandom<Float16>(-3e38, UINT32_MAX), 0xfbff);
  EXPECT_EQ(scalar::RoundAtRandom<BFloat16>(3.4e38, UINT32_MAX), 0x7f7f);
}

class StoredRowsTest : public BackendTest {
 protected:
  Bytes Fetch(Stream& stream, const Tensor& tensor) {
    const Tensor on_host = Must(stream.ToHost(tensor));
    const auto* first = static_cast<const uint8_t*>(on_host.data());
    return {first, first + on_host.bytes()};
  }

  // `table` is rows of `dim` columns, from byte `skipped` on.
  Bytes Pooled(RowFormat format, const Bytes& table, int64_t skipped, int64_t dim,
               const BagSet& bags) {
    const auto stream = Must(device().Lease());
    const Tensor placed = Must(stream->ToDevice(Tensor::Of(table)));
    const Strided layout = Strided::Over(placed.data(), RowBytes(format, dim)).Shifted(skipped);
    const RowList rows =
        Must(RowList::Indexed(layout, std::ssize(table) / layout.stride, {"keys"}, bags.keys()));
    const Tensor out = Must(stream->Allocate(DType::kFloat32, {bags.bags().size(), dim}));
    PoolJob job = bags.Forward(rows, DType::kFloat32, dim, RowsOf(out));
    SetRowFormat(job, format);
    Must(PoolRows(*stream, {&job, 1}));
    return Fetch(*stream, out);
  }

  struct Update {
    RowFormat format;
    int64_t dim;
    StepPlan plan;
    Int64s keys;     // one a record
    Int64s repeats;  // how many gradients each has
    Row gradients;
    bool in_order = false;
    uint64_t seed = 5;
    int64_t step = 9;

    // A record is a row, padding, and two slots.
    int64_t slot_offset() const { return (RowBytes(format, dim) + 3) / 4 * 4; }
    int64_t record_bytes() const { return slot_offset() + 2 * dim * 4; }
  };

  Bytes Stepped(const Bytes& records, const Update& update) {
    const auto stream = Must(device().Lease());
    const Tensor placed = Must(stream->ToDevice(Tensor::Of(records)));
    const Tensor gradients = Must(stream->ToDevice(Tensor::Of(update.gradients)));
    const Strided layout = Strided::Over(placed.data(), update.record_bytes());
    Int64s ids(update.keys.size());
    std::iota(ids.begin(), ids.end(), 0);
    const Offsets groups = Offsets::FromCounts(update.repeats);
    StepJob job = {.rows = Must(RowList::Indexed(layout, std::ssize(ids), {"ids"}, ids)),
                   .slots = {layout.Shifted(update.slot_offset()),
                             layout.Shifted(update.slot_offset() + update.dim * 4)},
                   .dim = update.dim,
                   .groups = groups.bags(),
                   .gradients = RowList::Consecutive(
                       Strided::Over(gradients.data(), update.dim * 4), groups.bags().total()),
                   .in_order = update.in_order,
                   .rule = update.plan.rule,
                   .constants = update.plan.constants};
    SetRowFormat(job, update.format, update.keys, update.seed, update.step);
    Must(StepRows(*stream, {&job, 1}));
    return Fetch(*stream, placed);
  }

  static void StepFloats(const StepPlan& plan, const Row& g, Row& w, float* slots) {
    const StepConstants<float> constants = plan.constants.As<float>();
    const size_t dim = w.size();
    scalar::VisitStepRule(plan.rule, [&]<typename Rule>(Rule /*rule*/) {
      if constexpr (std::is_same_v<Rule, scalar::RowwiseAdagradRule>) {
        Row sums(kRowSums<float>);
        for (size_t c = 0; c < dim; ++c) {
          sums[c % sums.size()] += Rule::Square(constants, g[c], w[c]);
        }
        for (size_t half = sums.size() / 2; half > 0; half /= 2) {
          for (size_t i = 0; i < half; ++i) sums[i] += sums[half + i];
        }
        const float rate = Rule::Rate(constants, sums[0] / dim, slots[0]);
        for (size_t c = 0; c < dim; ++c) Rule::Step(constants, rate, g[c], w[c]);
      } else {
        for (size_t c = 0; c < dim; ++c) {
          float state[] = {slots[c], slots[dim + c]};
          Rule::Step(constants, g[c], w[c], state);
          slots[c] = state[0];
          slots[dim + c] = state[1];
        }
      }
    });
  }

  // Computes the expected result of Stepped, one number at a time.
  static Bytes Expected(Bytes records, const Update& update) {
    StepJob job;
    SetRowFormat(job, update.format, update.keys, update.seed, update.step);
    const float* gradient = update.gradients.data();
    for (size_t r = 0; r < update.keys.size(); ++r) {
      uint8_t* record = &records[r * update.record_bytes()];
      const int64_t steps = update.in_order ? update.repeats[r] : 1;
      for (int64_t step = 0; step < steps; ++step) {
        Row sum(update.dim, -0.0f);
        for (int64_t i = 0; i < update.repeats[r] / steps; ++i) {
          for (float& total : sum) total += *gradient++;
        }
        Row row = Decoded(update.format, record, update.dim);
        StepFloats(update.plan, sum, row, reinterpret_cast<float*>(record + update.slot_offset()));
        if (!job.narrow) {
          std::ranges::copy(BytesOf(row), record);
          continue;
        }
        const scalar::RowNoise noise = {Salt(*job.narrow, r), uint32_t(step * update.dim)};
        const auto round = update.format == kFloat16 ? scalar::RoundAtRandom<Float16>
                                                     : scalar::RoundAtRandom<BFloat16>;
        for (int64_t c = 0; c < update.dim; ++c) {
          reinterpret_cast<uint16_t*>(record)[c] = round(row[c], noise.At(c));
        }
      }
    }
    return records;
  }

  std::mt19937 random{4};
};

TEST_P(StoredRowsTest, PoolingGivesTheBitsOfTheDecodedTable) {
  constexpr int64_t kRows = 23;
  const Offsets offsets = Offsets::FromCounts(Int64s{0, 1, 5, 0, 2, 40, 3, 530});
  const Int64s keys = RandomIndices(random, offsets.bags().total(), kRows);
  const Row weights = RandomRow(random, std::ssize(keys));
  Int64s every_row(kRows);
  std::iota(every_row.begin(), every_row.end(), 0);
  for (const RowFormat format : {kFloat16, kBFloat16, kInt8, kInt4}) {
    for (const int64_t dim : {1,  2,  3,  4,  5,  7,   8,   9,   12,  16,  17,  30,
                              33, 49, 64, 65, 97, 101, 128, 129, 193, 251, 1033}) {
      SCOPED_TRACE(Cat(format, " ", dim));
      const int64_t skipped = dim == 16 ? 4 : 0;
      Bytes table(skipped);
      Bytes decoded;
      for (int64_t r = 0; r < kRows; ++r) {
        const Bytes row = Encoded(format, RandomRow(random, dim, r % 2 == 0 ? 3 : 1e-5));
        Append(table, row);
        Append(decoded, BytesOf(Decoded(format, row.data(), dim)));
      }
      const BagSet singles({.keys = every_row, .pooling = Pooling::kNone});
      EXPECT_TRUE(Pooled(format, table, skipped, dim, singles) == decoded);
      for (const Pooling pooling : {Pooling::kSum, Pooling::kSqrtn, Pooling::kMax, Pooling::kMin}) {
        const BagSet bags({.keys = keys,
                           .bags = offsets.bags(),
                           .pooling = pooling,
                           .weights = pooling == Pooling::kSqrtn ? weights.data() : nullptr});
        EXPECT_TRUE(Pooled(format, table, skipped, dim, bags) ==
                    Pooled(kFloat32, decoded, 0, dim, bags))
            << static_cast<int>(pooling);
      }
    }
  }
}

TEST_P(StoredRowsTest, EveryOptimizerGivesTheSameBitsOnEveryBackEnd) {
  const StepConstants<double> constants = {.lr = 0.01,
                                           .eps = 1e-8,
                                           .momentum = 0.9,
                                           .weight_decay = 0.1,
                                           .m_rate = 0.1,
                                           .v_rate = 0.01,
                                           .power = 0.5,
                                           .shrinkage = 0.02,
                                           .grad_scale = 1,
                                           .accum_scale = 100,
                                           .threshold = 0.3,
                                           .quadratic = 0.2};
  for (int rule = 0; rule <= static_cast<int>(StepRule::kFtrl); ++rule) {
    for (const RowFormat format : {kFloat32, kFloat16, kBFloat16}) {
      for (const int64_t dim : {1, 3, 4, 8, 23, 64, 150}) {
        Update update = {format, dim, {static_cast<StepRule>(rule), constants}};
        update.keys = {7, INT64_MIN, -1, 0, 8};
        update.repeats = {1, 3, dim == 3 || dim == 8 ? 600 : 2, 1, 1};
        // Sums of these are exact in any order. The last row steps among float16's subnormals.
        for (size_t r = 0; r < update.keys.size(); ++r) {
          for (const int64_t k : RandomIndices(random, update.repeats[r] * dim, 256)) {
            update.gradients.push_back(std::ldexp(k - 127.5f, r == 4 ? -24 : -7));
          }
        }
        Bytes records;
        for (size_t r = 0; r < update.keys.size(); ++r) {
          Append(records, Encoded(format, RandomRow(random, dim, r == 4 ? 1e-5 : 1)));
          records.resize(r * update.record_bytes() + update.slot_offset(), 0xee);
          Append(records, BytesOf(Row(2 * dim, 0.25)));
        }
        for (const bool in_order : {false, true}) {
          update.in_order = in_order;
          EXPECT_TRUE(Stepped(records, update) == Expected(records, update))
              << Cat("rule ", rule, " ", format, " dim ", dim, " in_order ", int{in_order});
        }
      }
    }
  }
}

// Each step is a quarter of the spacing, so rounding to nearest would lose all of them.
TEST_P(StoredRowsTest, RoundingIsUnbiasedAndDrawnAfreshForEachSeedKeyStepAndColumn) {
  constexpr int64_t kRows = 700;  // enough to be split over the workers
  constexpr int64_t kDim = 128;
  const std::tuple<RowFormat, float, float> cases[] = {
      {kFloat16, 1, 0x1p-10}, {kFloat16, 0, 0x1p-24}, {kBFloat16, 1, 0x1p-7}};
  for (const auto& [format, start, spacing] : cases) {
    Update update = {format, kDim, {StepRule::kSgd, {.lr = 1}}, Int64s(kRows), Int64s(kRows, 1)};
    std::iota(update.keys.begin(), update.keys.end(), 0);
    update.gradients.assign(kRows * kDim, -spacing / 4);
    Bytes record = Encoded(format, Row(kDim, start));
    record.resize(update.record_bytes());
    Bytes records;
    for (int64_t r = 0; r < kRows; ++r) Append(records, record);

    const auto moved = [&, start = start]() {
      const Bytes stepped = Stepped(records, update);
      Bytes flags;
      for (int64_t r = 0; r < kRows; ++r) {
        for (const float x : Decoded(update.format, &stepped[r * record.size()], kDim)) {
          flags.push_back(x != start);
        }
      }
      return flags;
    };
    const Bytes first = moved();
    const auto share_with_first = [&](const Bytes& other, int64_t shift) {
      return std::inner_product(other.begin() + shift, other.end(), first.begin(), 0.) /
             (kRows * kDim);
    };
    EXPECT_TRUE(Stepped(records, update) == Expected(records, update));
    EXPECT_NEAR(share_with_first(first, 0), 1. / 4, 0.006);
    EXPECT_NEAR(share_with_first(first, 1), 1. / 16, 0.004);
    EXPECT_NEAR(share_with_first(first, kDim), 1. / 16, 0.004);
    ++update.step;
    EXPECT_NEAR(share_with_first(moved(), 0), 1. / 16, 0.004);
    --update.step;
    ++update.seed;
    EXPECT_NEAR(share_with_first(moved(), 0), 1. / 16, 0.004);
  }
}

INSTANTIATE_ON_BACKENDS(StoredRowsTest);

}  // namespace
}  // namespace sparseops
