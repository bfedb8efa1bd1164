#include <numeric>

#include "tests/server/engine/engine_fixture.h"

namespace sparseops {
namespace {

using testing::Each;
using testing::ElementsAre;

class TransferTest : public EngineTest {
 protected:
  Export Begin(std::string_view table) {
    return Must(engine().BeginExport({&table, 1}, TableCut::Content::kEverything));
  }

  // Calls `meanwhile` before each block.
  absl::StatusOr<api::ImportReply> Copy(
      Export& from, const std::string& name, const std::function<void()>& meanwhile = [] {}) {
    api::ImportRequest request = {.headers = from.headers(), .replace = true};
    request.headers[0].name = name;
    request.next_block = [&] {
      meanwhile();
      return from.Next();
    };
    return engine().ImportTables(request);
  }

  static Int64s Range(int64_t first, int64_t count, int64_t stride = 1) {
    Int64s keys(count);
    for (int64_t i = 0; i < count; ++i) keys[i] = first + i * stride;
    return keys;
  }
};

TEST_P(TransferTest, AnExportIsOneMomentWhateverChangesMeanwhile) {
  constexpr int64_t kDim = 1000, kRows = 400;  // several blocks
  for (const bool keyed : {false, true}) {
    ParsedSpec spec = {.dim = kDim, .optimizer = Sgd()};
    (keyed ? spec.retention.max_rows : spec.rows) = kRows;
    Create("t", spec);
    Write("t", Range(0, kRows), Doubles(kRows * kDim, 1));
    Export cut = Begin("t");
    int64_t round = 0;
    Must(Copy(cut, "copy", [&] {
      Must(Push("t", Range(++round, 8, 50), Doubles(8 * kDim, 1)));
      Must(engine().Delete({"t", Longs({390 + round})}));
      if (keyed) Write("t", Range(round * 1000, 140), Doubles(140 * kDim, 7));  // evicts
    }));
    EXPECT_GT(round, 3);
    EXPECT_EQ(Read("copy", Range(0, kRows)), Doubles(kRows * kDim, 1));
    EXPECT_EQ(Must(engine().FindTable("copy"))->size(), kRows);
    Must(engine().DropTable({"t"}));
  }
}

TEST_P(TransferTest, ACopyTrainsOnExactlyLikeItsOriginal) {
  for (const RowFormat format : {RowFormat::kFloat32, RowFormat::kFloat16, RowFormat::kBFloat16}) {
    Create("t", {.dim = 3,
                 .format = format,
                 .optimizer = Must(Optimizer::Make("adam", {{"lr", 0.01}})),
                 .init = {.kind = api::Initializer::Kind::kNormal, .stddev = 1, .seed = 9},
                 .retention = {.max_rows = 20, .admit_after = 2}});
    const auto train = [&](const std::string& table, int seed) {
      std::mt19937 random(seed);
      for (int step = 0; step < 12; ++step) {
        const Int64s keys = RandomIndices(random, 10, 50);
        Must(Push(table, keys, Values(RandomTensor(random, DType::kFloat32, {30}))));
      }
    };
    train("t", 1);
    Export cut = Begin("t");
    Must(Copy(cut, "copy"));
    train("t", 2);
    train("copy", 2);
    for (const char* slot : {"", "m", "v"}) {
      EXPECT_EQ(Read("copy", Range(0, 50), slot), Read("t", Range(0, 50), slot)) << slot;
    }
    Must(engine().DropTable({"t"}));
  }
}

TEST_P(TransferTest, AnExportWithMoreRowsThanItsLimitImportsTheNewest) {
  Create("t", {.dim = 1, .retention = {.max_rows = 3}});
  Write("t", {3, 1, 2}, {3, 1, 2});
  Export cut = Begin("t");
  api::ImportRequest request = {.headers = cut.headers(), .next_block = [&] { return cut.Next(); }};
  request.headers[0].name = "copy";
  request.headers[0].spec.retention.max_rows = 2;
  Must(engine().ImportTables(request));
  EXPECT_THAT(Read("copy", {1, 2, 3}), ElementsAre(1, 2, 0));
}

TEST_P(TransferTest, AnExportGivesItsMemoryUpToAnUpdate) {
  constexpr int64_t kDim = 1 << 16;  // 4 rows are a MiB, and the limit is 256
  Create("t", {.dim = kDim, .optimizer = Sgd()}, "cpu");
  Create("ballast", {.dim = kDim, .rows = 4 * 216}, "cpu");
  const auto update = [&](int64_t first) {
    return engine().Update({{Features({{"t"}}), Longs(Range(first, 64)), Longs({64})},
                            {Floats(Doubles(kDim, 1), {1, kDim})}});
  };
  Must(update(0));
  Export cut = Begin("t");
  Must(update(0));  // the export copies 16 MiB
  Must(update(64));
  EXPECT_TRUE(Refused(cut.Next(), {"changed meanwhile"}, absl::StatusCode::kResourceExhausted));
}

TEST_P(TransferTest, ImportQuantizesAndReportsTheError) {
  const Tensor rows = Floats({0, 1.25, 15, 30, 0, 10}, {2, 3});
  bool sent = false;
  const api::ImportReply reply =
      Must(engine().ImportTables({.headers = {{"t",
                                               {.dim = 3, .rows = 2, .format = RowFormat::kInt4},
                                               {{"rows", DType::kFloat32, {2, 3}}}}},
                                  .next_block = [&]() -> std::optional<api::TableBlock> {
                                    if (std::exchange(sent, true)) return std::nullopt;
                                    return api::TableBlock{0, {{"rows", rows}}};
                                  }}));
  EXPECT_THAT(Read("t", {0, 1}), ElementsAre(0, 1, 15, 30, 0, 10));
  EXPECT_EQ(reply.tables[0].max_error, 0.25);
  EXPECT_DOUBLE_EQ(reply.tables[0].rms_error, std::sqrt(0.0625 / 6));
}

TEST_P(TransferTest, ABadImportLeavesTheOldTableServing) {
  Create("t", {.dim = 1});
  Write("t", {1}, {5});
  const auto import = [&](const std::vector<Int64s>& blocks) {
    size_t next = 0;
    return engine().ImportTables(
        {.headers = {{"t",
                      {.dim = 1},
                      {{"rows", DType::kFloat32, {2, 1}}, {"keys", DType::kInt64, {2}}}}},
         .next_block = [&]() -> std::optional<api::TableBlock> {
           if (next == blocks.size()) return std::nullopt;
           const Int64s& keys = blocks[next++];
           const Tensor rows = Floats(Doubles(keys.size(), 6), {std::ssize(keys), 1});
           return api::TableBlock{0, {{"keys", Longs(keys)}, {"rows", rows}}};
         },
         .replace = true});
  };
  EXPECT_TRUE(Refused(import({{1}}), {"table 't'", "only 1"}));
  EXPECT_TRUE(Refused(import({{1}, {2, 3}}), {"more than"}));
  EXPECT_TRUE(Refused(import({{1, 1}}), {"repeated"}));
  EXPECT_TRUE(Refused(import({{1}, {1}}), {"repeated"}));
  EXPECT_THAT(Read("t", {1}), ElementsAre(5));

  Must(import({{2}, {1}}));
  const api::Reply reply = Must(engine().Lookup({{Features({{"t"}}), Longs({1, 2})}}));
  EXPECT_THAT(Values(reply.tensors[0].tensor), Each(6));
  EXPECT_THAT(reply.versions, ElementsAre(2));
}

INSTANTIATE_ON_BACKENDS(TransferTest);

}  // namespace
}  // namespace sparseops
