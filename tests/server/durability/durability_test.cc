#include <gmock/gmock.h>
#include <spdlog/spdlog.h>

#include <thread>

#include "server/engine/recovery.h"
#include "server/engine/replay.h"
#include "tests/server/durability/history.h"
#include "tests/server/engine/features.h"
#include "tests/support/backends.h"
#include "tests/support/faulty_disk.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

using absl::StatusCode;
using testing::Contains;
using testing::Not;
using testing::StartsWith;
using Disk = std::shared_ptr<FaultyDisk>;

class DurabilityTest : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override {
    spdlog::set_level(spdlog::level::off);
    const auto device = GetParam().open(workers_, budget_);
    if (absl::IsUnavailable(device.status())) GTEST_SKIP() << device.status().message();
    on_cpu_ = device.value()->name() == "cpu";
  }

  // Without a disk it keeps nothing.
  absl::StatusOr<std::unique_ptr<Engine>> TryOpen(const Disk& disk) {
    const auto open = [&](const CudaOptions&) { return GetParam().open(workers_, budget_); };
    EngineOptions options = {.memory_limit = memory_limit_,
                             .device = {on_cpu_ ? "cpu" : "cuda", std::nullopt, open},
                             .snapshot_after = snapshot_after_};
    if (disk) options.data_dir = "disk";
    options.lock_directory = [&](const std::string& /*path*/) { return disk; };
    return Engine::Open(options);
  }
  std::unique_ptr<Engine> Open(const Disk& disk = nullptr) { return Must(TryOpen(disk)); }

  // What the tables are before each change, and after the last.
  std::vector<std::string> StatesOf(const History& history) {
    const auto engine = Open();
    std::vector<std::string> states = {Describe(*engine)};
    for (const auto& change : history) {
      Must(change(*engine));
      states.push_back(Describe(*engine));
    }
    return states;
  }

  // A snapshot, and a log in one file.
  Disk DiskWithLog(std::string& state) {
    const auto disk = std::make_shared<FaultyDisk>();
    const auto engine = Open(disk);
    const History history = MakeHistory(1, 16, 1);
    for (size_t i = 0; i < history.size(); ++i) {
      if (i == 7) Must(engine->Snapshot());
      Must(history[i](*engine));
    }
    state = Describe(*engine);
    return disk->Copy();
  }

  // The emulated GPU is slow, and shares all of the storage code.
  int64_t stride() const { return on_cpu_ ? 1 : 23; }

  int64_t memory_limit_ = 1 << 30;
  int64_t snapshot_after_ = INT64_MAX;
  std::mt19937 random_{7};

 private:
  ReversedWorkers workers_;
  MemoryBudget budget_{0, "unused"};
  bool on_cpu_ = true;
};

TEST_P(DurabilityTest, EachChangeSurvivesAPowerLossAndIsNotAppliedAgain) {
  const History history = MakeHistory(2, 40, 2);
  const std::vector<std::string> states = StatesOf(history);
  auto disk = std::make_shared<FaultyDisk>();
  for (size_t i = 0; i < history.size(); ++i) {
    const auto engine = Open(disk);
    if (i > 0) Must(history[i - 1](*engine));
    ASSERT_EQ(Describe(*engine), states[i]) << i;
    Must(history[i](*engine));
    if (i % 5 == 4) Must(engine->Snapshot());
    disk = disk->AfterPowerLoss(random_, 0);
  }
  EXPECT_EQ(Describe(*Open(disk)), states.back());
}

TEST_P(DurabilityTest, NothingAcknowledgedIsLostWhicheverOperationFails) {
  const History history = MakeHistory(3, 24, 2);
  const std::vector<std::string> states = StatesOf(history);
  int64_t failures = 0;
  for (int64_t failing = 0, operations = INT64_MAX; failing < operations; failing += stride()) {
    for (const bool for_good : {false, true}) {
      SCOPED_TRACE(Cat("operation ", failing, for_good ? " and all after it" : ""));
      const auto disk = std::make_shared<FaultyDisk>();
      disk->Fail(failing, for_good ? INT64_MAX : failing);
      size_t done = 0;
      bool in_doubt = false;
      if (const auto engine = TryOpen(disk); engine.ok()) {
        for (bool retried = false; done < history.size();) {
          if (done % 9 == 8) (*engine)->Snapshot().IgnoreError();
          const absl::Status status = history[done](**engine);
          done += status.ok();
          failures += !status.ok();
          if (status.ok()) continue;
          if ((in_doubt = absl::IsUnavailable(status))) break;
          ASSERT_EQ(Describe(**engine), states[done]) << "a refusal changed something";
          if (std::exchange(retried, true)) break;
        }
        (*engine)->Close().IgnoreError();
      }
      if (disk->operations() <= failing) operations = disk->operations();

      for (const double chance : {0.0, 0.5, 1.0}) {
        const auto engine = Open(disk->AfterPowerLoss(random_, chance));
        const std::string state = Describe(*engine);
        if (!in_doubt || state != states[done + 1]) {
          ASSERT_EQ(state, states[done]) << chance;
        }
        if (chance != 0.5) continue;
        for (size_t i = done; i < history.size(); ++i) Must(history[i](*engine));
        ASSERT_EQ(Describe(*engine), states.back());
      }
    }
  }
  EXPECT_GT(failures * stride(), 2 * std::ssize(history));
}

TEST_P(DurabilityTest, ASnapshotThatFailsBeforeItIsInPlaceLeavesNoFiles) {
  std::string state;
  const Disk disk = DiskWithLog(state);
  const auto engine = Open(disk);
  const std::vector<std::string> names = Must(disk->List());
  disk->before_write = [&](const std::string& name) {
    if (name.starts_with("snapshot")) disk->Fail(disk->operations(), disk->operations());
  };
  EXPECT_FALSE(engine->Snapshot().ok());
  EXPECT_EQ(Must(disk->List()), names);
}

TEST_P(DurabilityTest, ASnapshotIsWholeWhateverChangesWhileItIsWritten) {
  const History history = MakeHistory(4, 4000, 4);  // tables of several parts
  for (size_t first = 6; first < 18; first += 4 * stride()) {
    const auto disk = std::make_shared<FaultyDisk>();
    const auto engine = Open(disk);
    size_t done = 0;
    while (done < first) Must(history[done++](*engine));
    bool changing = false;
    disk->before_write = [&](const std::string& name) {
      if (!name.starts_with("table") || changing) return;
      changing = true;
      for (int i = 0; i < 3 && done < history.size(); ++i) Must(history[done++](*engine));
      changing = false;
    };
    Must(engine->Snapshot());
    EXPECT_GT(done, first + 24);
    EXPECT_EQ(Describe(*Open(disk->AfterPowerLoss(random_, 0))), Describe(*engine));

    // Alone, its files are of different moments.
    const Disk without_log = disk->Copy();
    for (const std::string& name : Must(disk->List())) {
      if (name.starts_with("log")) Must(without_log->Remove(name));
    }
    EXPECT_TRUE(Refused(TryOpen(without_log), {"disk/log-", "missing"}, StatusCode::kDataLoss));
  }
}

TEST_P(DurabilityTest, AFlippedBitOrALostEndIsReportedWithItsFile) {
  std::string state;
  const Disk whole = DiskWithLog(state);
  ASSERT_EQ(Describe(*Open(whole->Copy())), state);
  for (const std::string& name : Must(whole->List())) {
    if (name == kSpareFile) continue;  // it holds no data
    const size_t size = whole->Contents(name).size();
    for (size_t at = 0; at < size; at += stride() * (at < 64 || at + 8 > size ? 1 : 61)) {
      const Disk flipped = whole->Copy();
      flipped->Contents(name)[at] ^= 1 << at % 8;
      ASSERT_TRUE(Refused(TryOpen(flipped), {name, "damaged"}, StatusCode::kDataLoss)) << at;
      ASSERT_EQ(flipped->Bytes(), whole->Bytes());
      const Disk cut = whole->Copy();
      cut->Contents(name).resize(at);
      ASSERT_TRUE(Refused(TryOpen(cut), {name, "damaged"}, StatusCode::kDataLoss)) << at;
    }
  }
}

TEST_P(DurabilityTest, AMissingOrMisplacedFileIsReported) {
  std::string state;
  const Disk whole = DiskWithLog(state);
  for (const std::string& name : Must(whole->List())) {
    if (name == kSpareFile) continue;  // it holds no data
    const Disk disk = whole->Copy();
    Must(disk->Remove(name));
    EXPECT_THAT(TryOpen(disk).status().ToString(), testing::HasSubstr(name));
  }
  const std::vector<std::string> names = Must(whole->List());
  whole->Contents(names.back()) = whole->Contents(names[names.size() - 2]);
  EXPECT_TRUE(Refused(TryOpen(whole), {names.back(), "damaged"}, StatusCode::kDataLoss));
}

TEST_P(DurabilityTest, ATornEndOfTheLogIsACleanEnd) {
  std::string state;
  const Disk disk = DiskWithLog(state);
  std::string& log = disk->Contents(Must(disk->List())[1]);
  log += log.substr(40, 300);  // records of another place
  {
    const auto engine = Open(disk);
    EXPECT_EQ(Describe(*engine), state);
    Must(engine->DropTable({"fixed"}));
    state = Describe(*engine);
  }
  EXPECT_EQ(Describe(*Open(disk)), state);
}

TEST_P(DurabilityTest, ClosingLeavesNoLogAndRewritesOnlyWhatChanged) {
  std::string state;
  const Disk disk = DiskWithLog(state);
  Must(Open(disk)->Close());
  const std::vector<std::string> names = Must(disk->List());
  EXPECT_THAT(names, Not(Contains(StartsWith("log"))));
  EXPECT_EQ(names.size(), 7);  // the snapshot, the head, the spare and four tables
  const auto engine = Open(disk);
  EXPECT_EQ(Describe(*engine), state);
  Must(engine->Close());
  EXPECT_EQ(Must(disk->List()), names);
}

TEST_P(DurabilityTest, AServerWithNoMemoryLeftTakesASnapshotAndOpensItAgain) {
  memory_limit_ = 6 << 20;
  const auto disk = std::make_shared<FaultyDisk>();
  const auto engine = Open(disk);
  Must(engine->CreateTable({"t", {.dim = 1, .ttl = 1e6}, "cpu"}));
  const Tensor rows = RandomTensor(random_, DType::kFloat32, {500, 1});
  absl::Status status;
  while (status.ok()) {
    status = engine->Write({"t", Longs(RandomIndices(random_, 500, INT32_MAX)), rows}).status();
  }
  ASSERT_TRUE(Refused(status, {"--memory-limit"}, StatusCode::kResourceExhausted));
  const int64_t size = Must(engine->FindTable("t"))->size();
  EXPECT_EQ(Must(Open(disk->Copy())->FindTable("t"))->size(), size);
  Must(engine->Close());
  EXPECT_EQ(Must(Open(disk)->FindTable("t"))->size(), size);
}

TEST_P(DurabilityTest, TablesTakeNoMoreMemoryAfterARestart) {
  const auto disk = std::make_shared<FaultyDisk>();
  const auto engine = Open(disk);
  const auto write = [&](const char* table, int64_t rows, int64_t dim) {
    Must(engine->CreateTable({table, {.dim = dim}, "cpu", /*exist_ok=*/true}));
    Must(engine->Write({table, Longs(RandomIndices(random_, rows, INT32_MAX)),
                        RandomTensor(random_, DType::kFloat32, {rows, dim})}));
  };
  write("wide", 1, 16'384);
  write("full index", 8000, 1);
  write("full index", 2400, 1);
  write("grown", 1000, 64);
  write("grown", 1, 64);
  Must(engine->Close());
  EXPECT_LE(Open(disk)->memory().used(), engine->memory().used());
}

TEST_P(DurabilityTest, ARestartNeedsNoMemoryForBothAnImportAndTheTableThatItReplaced) {
  constexpr int64_t kRows = 1024, kDim = 1024;  // 4 MiB
  const auto disk = std::make_shared<FaultyDisk>();
  const auto engine = Open(disk);
  Must(engine->CreateTable({"t", {.dim = kDim, .rows = kRows}, "cpu"}));
  const api::TableHeader header = {.name = "t",
                                   .spec = {.dim = kDim, .rows = kRows},
                                   .columns = {{"rows", DType::kFloat32, {kRows, kDim}}}};
  std::optional block =
      api::TableBlock{0, {{"rows", RandomTensor(random_, DType::kFloat32, {kRows, kDim})}}};
  Must(engine->ImportTables({.headers = {header},
                             .next_block = [&] { return std::exchange(block, std::nullopt); },
                             .replace = true,
                             .device = "cpu"}));
  memory_limit_ = 5 << 20;
  EXPECT_EQ(Must(Open(disk->Copy())->FindTable("t"))->version(), 2);
}

TEST_P(DurabilityTest, WhatACallAcceptsRecoveryAcceptsToo) {
  const auto disk = std::make_shared<FaultyDisk>();
  const auto engine = Open(disk);
  EXPECT_TRUE(Refused(engine->CreateTable({"t", {.dim = 1, .init = {.low = NAN}}}), {"NaN"}));
  const ParsedSpec spec = {.dim = 1, .optimizer = Must(Optimizer::Make("adam", {{"lr", 0.1}}))};
  const api::TableHeader header = {
      .name = "t",
      .spec = spec,
      .columns = {{"rows", DType::kFloat32, {0, 1}}, {"keys", DType::kInt64, {0}}},
      .step = kMaxImportedCount,
      .clock = kMaxImportedCount};
  Must(engine->ImportTables({{header}, [] { return std::optional<api::TableBlock>(); }}));
  Must(engine->Update({{Features({{"t"}}), Longs({1})}, {Floats({1}, {1, 1})}}));
  EXPECT_EQ(Describe(*Open(disk->Copy())), Describe(*engine));
  Must(engine->Close());
  EXPECT_EQ(Describe(*Open(disk)), Describe(*engine));
}

TEST_P(DurabilityTest, AnExportHoldsNothingThatAPowerLossTakesBack) {
  const auto disk = std::make_shared<FaultyDisk>();
  const auto engine = Open(disk);
  Must(engine->CreateTable({"t", {.dim = 1}}));
  const TablePtr table = Must(engine->FindTable("t"));
  disk->before_sync = [] { absl::SleepFor(absl::Milliseconds(200)); };
  const std::jthread writer([&] { Must(engine->Write({"t", Longs({1}), Floats({5}, {1, 1})})); });
  while (table->size() == 0) std::this_thread::yield();
  const std::string exported = Describe(*engine);
  EXPECT_EQ(Describe(*Open(disk->AfterPowerLoss(random_, 0))), exported);
}

TEST_P(DurabilityTest, NoSnapshotIsPutInPlaceOnceAChangeMayBeHalfApplied) {
  const auto disk = std::make_shared<FaultyDisk>();
  MemoryBudget memory(1 << 20, "");
  ReversedWorkers workers;
  Database database(
      Must(Placement::Open({"cpu", std::nullopt, nullptr}, {workers, memory, 1 << 20})), memory);
  Must(Recover(database, disk, memory));
  Store& store = *database.store();
  const TablePtr table =
      Must(database.placement().NewTable("t", {.dim = 1}, "", Table::Start::kInitialized));
  table->history().id = store.NewNumber();
  Must(database.catalog().Install({&table, 1}, Catalog::Replace::kNothing));
  const std::string before = disk->Contents("snapshot");
  const auto lose_gpu = [&] {
    store.log().Break(absl::UnavailableError("the GPU is lost"));
    return absl::OkStatus();
  };
  EXPECT_TRUE(Refused(store.Snapshot(lose_gpu), {"GPU is lost"}, StatusCode::kUnavailable));
  EXPECT_EQ(disk->Contents("snapshot"), before);
}

TEST_P(DurabilityTest, AChangeDuringASnapshotIsCountedOnceAfterARestart) {
  const auto disk = std::make_shared<FaultyDisk>();
  const auto engine = Open(disk);
  Must(engine->CreateTable({"t", {.dim = 1}}));
  const TablePtr table = Must(engine->FindTable("t"));
  const auto write = [&] { Must(engine->Write({"t", Longs({1}), Floats({5}, {1, 1})})); };
  write();
  disk->before_write = [&](const std::string& name) {
    if (name.starts_with("table") && table->progress().applied.get() == 1) write();
  };
  Must(engine->Snapshot());
  ASSERT_EQ(table->progress().applied.get(), 2);
  const auto reopened = Open(disk->Copy());
  EXPECT_EQ(Must(reopened->FindTable("t"))->progress().applied.get(), 2);
}

TEST_P(DurabilityTest, ReplayWaitsForAReaderOfTheTable) {
  MemoryBudget memory(1 << 24, "");
  ReversedWorkers workers;
  Database database(
      Must(Placement::Open({"cpu", std::nullopt, nullptr}, {workers, memory, 1 << 20})), memory);
  Must(Recover(database, std::make_shared<FaultyDisk>(), memory));
  Replayer replayer(database);
  int64_t sequence = 0;
  const auto apply = [&](const stored::Action& action) {
    Must(replayer.Apply(++sequence, {.actions = {{.table = 1, .action = action}}}));
  };
  const Int64s keys = {7};
  const float row[] = {5};
  apply(stored::Create{"t", "", stored::FromTableSpec({.dim = 1})});
  const TablePtr table = Must(database.catalog().Find("t"));
  const Streams streams = Must(database.placement().Lease({}));
  const auto state = [&] { return std::pair(table->size(), table->tag()); };
  const stored::Action actions[] = {
      stored::Write{"", keys, row}, stored::Evict{keys},
      stored::Alter{stored::FromTableSpec({.dim = 1, .retention = {.max_rows = 9}})}};
  for (const stored::Action& action : actions) {
    const auto before = state();
    std::jthread replay;
    {
      const ReadLocks reading({&table, 1}, streams);
      replay = std::jthread(apply, action);
      absl::SleepFor(absl::Milliseconds(20));
      EXPECT_EQ(state(), before) << action.index();
    }
    replay.join();
    EXPECT_NE(state(), before) << action.index();
  }
}

TEST_P(DurabilityTest, ASnapshotOfManyTablesSurvivesAPowerLoss) {
  const auto disk = std::make_shared<FaultyDisk>();
  const auto engine = Open(disk);
  for (int i = 0; i < 100; ++i) Must(engine->CreateTable({Cat(i), {.dim = 1, .rows = i}, "cpu"}));
  const int64_t before = disk->operations();
  Must(engine->Snapshot());
  EXPECT_LT(disk->operations() - before, 5 * 100 + 20);  // no table has a sync of its own
  EXPECT_EQ(Describe(*Open(disk->AfterPowerLoss(random_, 0))), Describe(*engine));
}

TEST_P(DurabilityTest, ALookupDoesNotWaitForTheDisk) {
  const auto disk = std::make_shared<FaultyDisk>();
  const auto engine = Open(disk);
  Must(engine->CreateTable({"t", {.dim = 1}}));
  absl::Notification looked_up;
  disk->before_write = [&](const std::string& /*name*/) { looked_up.WaitForNotification(); };
  std::vector<std::jthread> writers(8);
  for (std::jthread& writer : writers) {
    writer = std::jthread([&] { Must(engine->Write({"t", Longs({1}), Floats({5}, {1, 1})})); });
  }
  absl::SleepFor(absl::Milliseconds(50));  // for them to take what they can
  EXPECT_EQ(Values(Must(engine->Lookup({{Features({{"t"}}), Longs({1})}})).tensors[0].tensor),
            Doubles{0});
  looked_up.Notify();
}

TEST_P(DurabilityTest, ConcurrentChangesAndDropsLeaveABoundedLogThatReplays) {
  constexpr int64_t kLogBytes = 64 << 10;
  snapshot_after_ = kLogBytes;
  const auto disk = std::make_shared<FaultyDisk>();
  const auto engine = Open(disk);
  const api::TableSpec spec = {.dim = 64, .optimizer = {{"adam", {{"lr", 0.1}}}}};
  Must(engine->CreateTable({"t", spec}));
  const auto train = [&](int seed) {
    std::mt19937 random(seed);
    const Tensor grad = RandomTensor(random, DType::kFloat32, {16, 128});
    while (engine->storage_stats().snapshots < 4) {
      engine->CreateTable({.name = "brief", .spec = spec, .exist_ok = true}).IgnoreError();
      const api::Batch batch = {Features({{"t"}, {"brief"}}), Longs(RandomIndices(random, 32, 200)),
                                Longs(Int64s(32, 1))};
      const absl::Status status = engine->Update({batch, {grad}}).status();
      EXPECT_TRUE(status.ok() || absl::IsNotFound(status)) << status;
      if (random() % 4 == 0) engine->DropTable({"brief"}).IgnoreError();
    }
  };
  { const std::jthread first(train, 1), second(train, 2), third(train, 3); }
  EXPECT_EQ(Describe(*Open(disk->AfterPowerLoss(random_, 0))), Describe(*engine));
  while (engine->storage_stats().log_bytes >= kLogBytes) std::this_thread::yield();
}

INSTANTIATE_ON_BACKENDS(DurabilityTest);

}  // namespace
}  // namespace sparseops
