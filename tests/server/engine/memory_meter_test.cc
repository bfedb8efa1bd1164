// This program has the server's operator new.
#include "kernels/base/memory_meter.h"

#include <gmock/gmock.h>
#include <spdlog/spdlog.h>

#include <list>
#include <numeric>

#include "kernels/base/hash_map.h"
#include "kernels/base/large_blocks.h"
#include "server/engine/engine.h"
#include "tests/support/faulty_disk.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr auto kExhausted = absl::StatusCode::kResourceExhausted;

// Refuses what is over `limit`, and any increase after `increases` of them.
struct TestAccount final : MemoryMeter::Account {
  absl::Status Ask(int64_t bytes) override {
    if (bytes > held && (bytes > limit || increases-- <= 0)) {
      return absl::ResourceExhaustedError("no room");
    }
    Take(bytes);
    return absl::OkStatus();
  }
  void Take(int64_t bytes) override { most = std::max(most, held = bytes); }
  void Close(int64_t bytes) override { held = bytes; }

  int64_t limit = INT64_MAX;
  int64_t increases = INT64_MAX;
  int64_t held = 0;
  int64_t most = 0;
};

template <typename Body>
absl::Status Metered(TestAccount& account, Body body) {
  const MemoryMeter meter(account);
  return Refusable(body);
}

// So that the compiler leaves the allocation in.
absl::Status Use(const void* data) {
  [[maybe_unused]] const void* volatile used = data;
  return absl::OkStatus();
}

TEST(MemoryMeterTest, EveryKindOfAllocationIsRefused) {
  const std::function<absl::Status()> allocations[] = {
      [] { return Use(std::vector<char>(2 * kMiB).data()); },
      [] { return Use(std::string(2 * kMiB, 'x').data()); },
      [] { return Use(Buffer<char>(int64_t{1} << 62).data()); },
      [] { return Tensor::Allocate(DType::kUInt8, {2 * kMiB}).status(); },
      [] { return Tensor::Allocate(DType::kUInt8, {kLargeBlockBytes}).status(); },
      [] {
        std::list<Buffer<char>> small_ones;
        for (int i = 0; i < 2048; ++i) small_ones.emplace_back(1024);
        return absl::OkStatus();
      },
  };
  for (const auto& allocate : allocations) {
    TestAccount account;
    account.limit = kMiB;
    EXPECT_TRUE(Refused(Metered(account, allocate), {"no room"}, kExhausted));
    EXPECT_LT(account.held, MemoryMeter::kBatchBytes);
  }
}

TEST(MemoryMeterTest, WhatIsFreedCanBeUsedAgain) {
  TestAccount account;
  account.limit = 2 * kLargeBlockBytes + kMiB;
  Must(Metered(account, [] {
    for (int i = 0; i < 100; ++i) {
      RETURN_IF_ERROR(Use(std::vector<char>(kMiB + i).data()));
      RETURN_IF_ERROR(Tensor::Allocate(DType::kUInt8, {kMiB}).status());
      RETURN_IF_ERROR(Tensor::Allocate(DType::kUInt8, {kLargeBlockBytes}).status());
    }
    return absl::OkStatus();
  }));
  EXPECT_GE(account.most, kLargeBlockBytes);
}

TEST(MemoryMeterTest, AHashMapIsCountedAndTheNextAllocationIsRefused) {
  TestAccount account;
  account.limit = kMiB;
  HashMap<int64_t, int64_t> map;
  const auto fill = [&] {
    for (int64_t i = 0; i < 100'000; ++i) map[i] = i;
    return Tensor::Allocate(DType::kUInt8, {1}).status();
  };
  EXPECT_TRUE(Refused(Metered(account, fill), {"no room"}, kExhausted));
  EXPECT_EQ(map.size(), 100'000);
}

TEST(MemoryMeterTest, WorkersAreMeteredWithTheirCall) {
  PooledWorkers workers(4);
  std::vector<std::vector<char>> kept(32);
  const auto allocate = [&] {
    workers.ParallelFor(32, 32 * kMiB, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) kept[i] = std::vector<char>(kMiB);
    });
    return absl::OkStatus();
  };
  TestAccount roomy;
  Must(Metered(roomy, allocate));
  EXPECT_GE(roomy.held, 32 * kMiB);

  std::ranges::generate(kept, [] { return std::vector<char>(); });
  TestAccount tight;
  tight.limit = 8 * kMiB;
  EXPECT_TRUE(Refused(Metered(tight, allocate), {"no room"}, kExhausted));
  EXPECT_GE(std::ranges::count(kept, 0, &std::vector<char>::size), 24);
}

class RefusedChangeTest : public testing::Test {
 protected:
  static constexpr int64_t kKeys = 40'000;

  RefusedChangeTest() { spdlog::set_level(spdlog::level::off); }

  std::unique_ptr<Engine> Open(const std::shared_ptr<FaultyDisk>& disk) {
    EngineOptions options = {.threads = 2, .memory_limit = 256 * kMiB, .device = {"cpu"}};
    options.data_dir = "disk";
    options.lock_directory = [&](const std::string& /*path*/) { return disk; };
    return Must(Engine::Open(options));
  }

  static Tensor Keys(int64_t first) {
    Int64s keys(kKeys);
    std::iota(keys.begin(), keys.end(), first);
    std::fill_n(keys.begin(), 2000, first);  // a long group
    return Longs(keys);
  }

  static Doubles State(Engine& engine) {
    Doubles state = Values(Must(engine.Read({"t", Keys(0)})).tensors[0].tensor);
    const TablePtr table = Must(engine.FindTable("t"));
    state.push_back(static_cast<double>(table->size()));
    state.push_back(static_cast<double>(table->step()));
    return state;
  }

  // Refuses the change at each of its allocations in turn, until it has no more.
  void RefuseEverywhere(const std::function<absl::Status(Engine&)>& change) {
    const auto disk = std::make_shared<FaultyDisk>();
    const auto engine = Open(disk);
    const ParsedSpec spec = {.dim = 1,
                             .optimizer = Must(Optimizer::Make("sgd", {{"lr", 1.0}})),
                             .retention = {.max_rows = kKeys + 1000}};
    Must(engine->CreateTable({"t", Unparse(spec)}));
    Must(engine->Write({"t", Keys(kKeys / 2), ones_}));
    const Doubles before = State(*engine);
    int64_t refusals = 0;
    for (;; ++refusals) {
      TestAccount account;
      account.increases = refusals;
      const absl::Status status = Metered(account, [&] { return change(*engine); });
      if (status.ok()) break;
      ASSERT_TRUE(Refused(status, {"no room"}, kExhausted));
      ASSERT_EQ(State(*engine), before);
    }
    EXPECT_GT(refusals, 0);
    const Doubles after = State(*engine);
    EXPECT_NE(after, before);
    EXPECT_EQ(State(*Open(disk->Copy())), after);
  }

  const Tensor keys_ = Keys(0);
  const Tensor ones_ = Floats(Doubles(kKeys, 1), {kKeys, 1});
};

TEST_F(RefusedChangeTest, AnUpdateChangesNothing) {
  const api::Feature features[] = {{"t"}};
  RefuseEverywhere([&](Engine& engine) {
    return engine.Update({.batch = {features, keys_}, .grads = {ones_}, .request_id = "a"})
        .status();
  });
}

TEST_F(RefusedChangeTest, AWriteChangesNothing) {
  RefuseEverywhere([&](Engine& engine) { return engine.Write({"t", keys_, ones_}).status(); });
}

TEST_F(RefusedChangeTest, ADeleteChangesNothing) {
  RefuseEverywhere([&](Engine& engine) { return engine.Delete({"t", keys_}).status(); });
}

}  // namespace
}  // namespace sparseops
