// Tests jobs in the form that tables use: several at once, over scattered, padded and misaligned
// rows.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernels/core/unique.h"
#include "kernels/ops/step.h"
#include "tests/support/backends.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

using testing::ElementsAre;
using Bytes = std::vector<uint8_t>;

Bytes RandomBytes(std::mt19937& random, int64_t count) {
  Bytes bytes(count);
  std::ranges::generate(bytes, std::ref(random));
  return bytes;
}

Bytes BytesOf(const Tensor& tensor) {
  const auto* data = static_cast<const uint8_t*>(tensor.data());
  return {data, data + tensor.bytes()};
}

Int64s Addresses(Strided layout, Int64s ids) {
  for (int64_t& id : ids) id = layout.Address(id);
  return ids;
}

Int64s Permutation(std::mt19937& random, int64_t count) {
  Int64s ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::shuffle(ids, random);
  return ids;
}

class StreamTest : public BackendTest {
 protected:
  void SetUp() override {
    BackendTest::SetUp();
    if (!IsSkipped() && !HasFailure()) stream = Must(device().Lease());
  }

  // Rows of `stride` bytes, from byte `skipped` of a copy that the stream may change.
  Strided Place(const Tensor& tensor, int64_t stride, int64_t skipped = 0) {
    const Tensor copy = Tensor::Of(BytesOf(tensor));
    placed.push_back(Must(stream->ToDevice(copy)));
    return Strided::Over(placed.back().data(), stride).Shifted(skipped);
  }

  Tensor Fetch(const Tensor& tensor, DType dtype) {
    Tensor values = Must(Tensor::Allocate(dtype, {tensor.bytes() / SizeOf(dtype)}));
    std::memcpy(values.data(), Must(stream->ToHost(tensor)).data(), tensor.bytes());
    return values;
  }

  std::mt19937 random{3};
  std::unique_ptr<Stream> stream;
  Tensors placed;
};

TEST_P(StreamTest, TensorsOfAnySizeSurviveTheRoundTrip) {
  std::vector<Bytes> sent;
  for (const int64_t size : {0, 1, 63, 700'001, 700'001, 1 << 20, (9 << 20) + 5, 3}) {
    sent.push_back(RandomBytes(random, size));
    placed.push_back(Must(stream->ToDevice(Tensor::Of(sent.back()))));
  }
  for (size_t i = 0; i < sent.size(); ++i) {
    EXPECT_TRUE(BytesOf(Must(stream->ToHost(placed[i]))) == sent[i]) << sent[i].size();
  }
}

TEST_P(StreamTest, RowsStartAsZerosAndOutliveTheStreamThatWroteThem) {
  const Memory memory = Must(device().AllocateRows(16));
  const RowList rows = RowList::Consecutive(Strided::Over(memory.get(), 4), 4);
  const RowList values = RowList::Consecutive(Place(Floats({7, 8}), 4), 2);
  Must(stream->Copy({values, rows.Slice(1, 2), 4}));
  stream.reset();

  stream = Must(device().Lease());
  const RowList out = RowList::Consecutive(Place(Floats({1, 1, 1, 1}), 4), 4);
  Must(stream->Copy({rows, out, 4}));
  EXPECT_THAT(Values(Fetch(placed.back(), DType::kFloat32)), ElementsAre(0, 7, 8, 0));
}

TEST_P(StreamTest, CopyMovesOnlyItsBytesAtEveryAlignment) {
  constexpr int64_t kRows = 37;
  for (const int64_t bytes : {1, 2, 4, 7, 16, 36, 64, 1040}) {
    for (const int64_t skipped : {0, 1, 4, 16}) {
      const int64_t stride = bytes + skipped;
      const Bytes source = RandomBytes(random, kRows * bytes);
      Bytes expected = RandomBytes(random, kRows * stride);
      const Int64s ids = Permutation(random, kRows);
      const RowList from = RowList::Consecutive(Place(Tensor::Of(source), bytes), kRows);
      const Int64s to = Addresses(Place(Tensor::Of(expected), stride, skipped), ids);
      Must(stream->Copy({from, RowList::At(to), bytes}));
      for (int64_t i = 0; i < kRows; ++i) {
        std::copy_n(&source[i * bytes], bytes, &expected[ids[i] * stride + skipped]);
      }
      EXPECT_EQ(BytesOf(Must(stream->ToHost(placed.back()))), expected) << bytes << " " << skipped;
    }
  }
}

TEST_P(StreamTest, EmptyJobsSucceed) {
  const RowList row = RowList::Consecutive(Place(Floats({5}), 4), 1);
  const PoolJob pool = {.dtype = DType::kFloat32, .dim = 4};
  const StepJob step = {.dtype = DType::kFloat32, .dim = 4, .rule = StepRule::kSgd};
  Must(stream->Copy({.bytes = 16}));
  Must(stream->Copy({row, row, 0}));
  Must(stream->Pool({}));
  Must(stream->Pool({&pool, 1}));
  Must(stream->Step({}));
  Must(stream->Step({&step, 1}));
  EXPECT_THAT(Values(Fetch(placed.back(), DType::kFloat32)), ElementsAre(5));
}

TEST_P(StreamTest, RowsBeyondFourGibibytesAreReached) {
  constexpr int64_t kFar = int64_t{5} << 32;
  const Strided layout = Place(Floats({1, 2, 3, 4, 10, 20, 30, 40}), 16).Shifted(-16 * kFar);
  const Int64s ids = {kFar + 1, kFar};
  const RowList rows = Must(RowList::Indexed(layout, kFar + 2, {"ids"}, ids));
  const Offsets singles = Offsets::Uniform(2, 1);
  const StepJob step = {
      .rows = rows,
      .dtype = DType::kFloat32,
      .dim = 4,
      .groups = singles.bags(),
      .gradients = RowList::Consecutive(Place(Floats({1, 1, 1, 1, 2, 2, 2, 2}), 16), 2),
      .rule = StepRule::kSgd,
      .constants = {.lr = 1}};
  Must(stream->Step({&step, 1}));
  const Offsets pair = Offsets::Uniform(1, 2);
  const PoolJob pool = {.rows = rows,
                        .bags = pair.bags(),
                        .dtype = DType::kFloat32,
                        .dim = 4,
                        .out = Place(Floats({0, 0, 0, 0}), 16)};
  Must(stream->Pool({&pool, 1}));
  EXPECT_THAT(Values(Fetch(placed.back(), DType::kFloat32)), ElementsAre(8, 19, 30, 41));
}

TEST_P(StreamTest, FeaturesOfMixedKindsShareOneOutput) {
  constexpr int64_t kRows = 11;
  constexpr int64_t kBags = 70;
  const Int64s dims = {16, 1, 8, 3, 64, 1, 40, 2, 24};
  const int64_t width = std::accumulate(dims.begin(), dims.end(), int64_t{0});
  const Strided out = Place(RandomTensor(random, DType::kFloat32, {kBags, width}), width * 4);
  const Offsets offsets = Offsets::FromCounts(RandomIndices(random, kBags * std::ssize(dims), 7));

  Doubles expected(kBags * width);
  std::vector<Int64s> addresses;
  std::vector<PoolJob> jobs;
  for (int64_t feature = 0, column = 0; feature < std::ssize(dims); column += dims[feature++]) {
    const int64_t dim = dims[feature];
    const DType dtype = std::array{DType::kFloat32, DType::kFloat16, DType::kBFloat16}[feature / 3];
    const bool max = feature % 4 == 3;
    const Bags bags = offsets.bags().Slice(feature * kBags, kBags);
    const Tensor table = RandomTensor(random, dtype, {kRows, dim});
    const Int64s ids = RandomIndices(random, bags.total(), kRows);
    addresses.push_back(Addresses(Place(table, dim * SizeOf(dtype)), ids));
    jobs.push_back({.rows = RowList::At(addresses.back()),
                    .bags = bags,
                    .dtype = dtype,
                    .dim = dim,
                    .reduction = max ? Reduction::kMax : Reduction::kSum,
                    .out = out.Shifted(column * 4)});
    const Doubles rows = Values(table);
    for (int64_t bag = 0; bag < kBags; ++bag) {
      for (int64_t i = bags.start(bag); i < bags.start(bag + 1); ++i) {
        for (int64_t c = 0; c < dim; ++c) {
          double& total = expected[bag * width + column + c];
          const double x = rows[ids[i] * dim + c];
          total = i == bags.start(bag) ? x : max ? std::max(total, x) : total + x;
        }
      }
    }
  }
  Must(stream->Pool(jobs));
  EXPECT_TRUE(Near(Fetch(placed.front(), DType::kFloat32), expected, 1e-6));
}

TEST_P(StreamTest, RunsOfSingleNumbersMayStandBetweenOtherJobs) {
  constexpr int64_t kRows = 300;
  Doubles numbers(kRows);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Strided layout = Place(Floats(numbers), 4);
  const Strided out = Place(Floats(Doubles(4, 0)), 4);
  const Int64s ids = {7, 100, 250, 3};
  const RowList scattered = Must(RowList::Indexed(layout, kRows, {"ids"}, ids));
  const Offsets pair = Offsets::Uniform(1, 2);
  const Offsets all = Offsets::Uniform(1, kRows);
  std::vector<PoolJob> jobs;
  for (const RowList& rows : {scattered.Slice(0, 2), RowList::Consecutive(layout, kRows),
                              RowList::Consecutive(layout, 2), scattered.Slice(2, 2)}) {
    jobs.push_back({.rows = rows,
                    .bags = rows.size() == 2 ? pair.bags() : all.bags(),
                    .dtype = DType::kFloat32,
                    .dim = 1,
                    .out = out.Shifted(4 * std::ssize(jobs))});
  }
  Must(stream->Pool(jobs));
  EXPECT_THAT(Values(Fetch(placed.back(), DType::kFloat32)), ElementsAre(107, 44850, 1, 253));
}

TEST_P(StreamTest, ScalesStayWithTheirGradientsAroundVeryFrequentKeys) {
  const Offsets groups = Offsets::FromCounts(Int64s{513, 2, 512, 1100, 600, 1, 700});
  const Bags bags = groups.bags();
  const Int64s ids = {0, 1, 2, 3, 4, 5, 6};
  const Int64s gradients = RandomIndices(random, bags.total(), 9);
  const Int64s scales = RandomIndices(random, bags.total(), 9);
  Doubles expected(ids.size());
  for (const int64_t row : ids) {
    for (int64_t i = bags.start(row); i < bags.start(row + 1); ++i) {
      expected[row] -= gradients[i] * scales[i];
    }
  }
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    const auto typed = [dtype](const Int64s& values) {
      return MakeTensor(dtype, Doubles(values.begin(), values.end()), {std::ssize(values)});
    };
    const Tensor typed_scales = typed(scales);
    const Strided gradient_rows = Place(typed(gradients), SizeOf(dtype));
    const Strided rows = Place(typed(Int64s(ids.size())), SizeOf(dtype));
    const StepJob job = {.rows = Must(RowList::Indexed(rows, std::ssize(ids), {"ids"}, ids)),
                         .dtype = dtype,
                         .dim = 1,
                         .groups = bags,
                         .gradients = RowList::Consecutive(gradient_rows, bags.total()),
                         .scales = typed_scales.data(),
                         .rule = StepRule::kSgd,
                         .constants = {.lr = 1}};
    Must(StepRows(*stream, {&job, 1}));
    EXPECT_EQ(Values(Fetch(placed.back(), dtype)), expected);
  }
}

TEST(UniqueTest, HoldsWhereItsTableChangesWidth) {
  for (const int64_t size : {65535, 65536, 65537}) {
    for (const int64_t distinct : {size, size - 1, int64_t{1000}}) {
      Int64s keys(size);
      for (int64_t i = 0; i < size; ++i) keys[i] = std::min(i, distinct - 1) << 40;
      const UniqueKeys unique = Unique(keys);
      EXPECT_TRUE(std::ranges::equal(unique.values, std::span(keys).first(distinct)));
      EXPECT_EQ(unique.counts.front(), 1);
      EXPECT_EQ(unique.counts.back(), size - distinct + 1);
      EXPECT_EQ(unique.inverse.back(), distinct - 1);
    }
  }
}

// Each row lies beside its slot. With gradients of 1, 1 and 2, Adagrad's accumulator becomes 16.
TEST_P(StreamTest, TablesOfMixedKindsStepInOneCall) {
  constexpr int64_t kRows = 150;
  const Offsets groups = Offsets::Uniform(kRows, 3);
  std::vector<float> scales(3 * kRows, 1);
  for (int64_t row = 0; row < kRows; ++row) scales[3 * row + row % 3] = 2;
  const Int64s gradients(3 * kRows, Place(Floats(Doubles(64, 1)), 0).base);

  std::vector<Int64s> addresses;
  std::vector<StepJob> jobs;
  for (const int64_t dim : {8, 1, 64, 5, 4, 6}) {
    const Strided layout = Place(Floats(Doubles(kRows * 2 * dim, 0)), 2 * dim * 4);
    addresses.push_back(Addresses(layout, Permutation(random, kRows)));
    jobs.push_back({.rows = RowList::At(addresses.back()),
                    .slots = {Strided{}.Shifted(dim * 4)},
                    .dtype = DType::kFloat32,
                    .dim = dim,
                    .groups = groups.bags(),
                    .gradients = RowList::At(gradients),
                    .scales = scales.data(),
                    .rule = dim > 5 ? StepRule::kAdagrad : StepRule::kSgd,
                    .constants = {.lr = static_cast<double>(dim)}});
  }
  Must(stream->Step(jobs));

  for (size_t j = 0; j < jobs.size(); ++j) {
    const int64_t dim = jobs[j].dim;
    const bool adagrad = jobs[j].rule == StepRule::kAdagrad;
    Doubles expected;
    for (int64_t row = 0; row < kRows; ++row) {
      expected.insert(expected.end(), dim, adagrad ? -dim : -4 * dim);
      expected.insert(expected.end(), dim, adagrad ? 16 : 0);
    }
    EXPECT_TRUE(Near(Fetch(placed[j + 1], DType::kFloat32), expected, 0)) << dim;
  }
}

TEST_P(StreamTest, RowwiseAdagradGivesTheSameBitsWhereverTheGradientLies) {
  constexpr int64_t kRows = 21;
  const Int64s ids = Permutation(random, kRows);
  const Offsets groups = Offsets::Uniform(kRows, 1);
  for (const int64_t dim : {4, 24, 200}) {
    const Tensor table = RandomTensor(random, DType::kFloat32, {kRows, dim});
    const Doubles gradient = Values(RandomTensor(random, DType::kFloat32, {kRows, dim}));
    const auto stepped = [&](int64_t skipped) {
      Doubles shifted(skipped, 0);
      shifted.insert(shifted.end(), gradient.begin(), gradient.end());
      const RowList gradients =
          RowList::Consecutive(Place(Floats(shifted), dim * 4, skipped * 4), kRows);
      const Strided accum = Place(Floats(Doubles(kRows, 0)), 4);
      const StepJob job = {
          .rows = Must(RowList::Indexed(Place(table, dim * 4), kRows, {"ids"}, ids)),
          .slots = {accum},
          .dtype = DType::kFloat32,
          .dim = dim,
          .groups = groups.bags(),
          .gradients = gradients,
          .rule = StepRule::kRowwiseAdagrad,
          .constants = {.lr = 0.5, .weight_decay = 0.1}};
      Must(stream->Step({&job, 1}));
      return Values(Fetch(placed.back(), DType::kFloat32));
    };
    EXPECT_NE(stepped(0), Values(table));
    EXPECT_EQ(stepped(0), stepped(1)) << dim;
  }
}

INSTANTIATE_ON_BACKENDS(StreamTest);

}  // namespace
}  // namespace sparseops
