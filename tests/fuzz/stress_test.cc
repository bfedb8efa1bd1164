// Every kind of call at once on one engine, for the sanitizers to watch.
#include <gmock/gmock.h>
#include <spdlog/spdlog.h>

#include <thread>

#include "server/engine/engine.h"
#include "tests/server/durability/history.h"
#include "tests/support/faulty_disk.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

constexpr int64_t kDim = 64;
constexpr int64_t kRows = 2000;
constexpr const char* kTables[] = {"fixed", "keyed", "capped", "brief"};

std::unique_ptr<Engine> Open(const std::shared_ptr<FaultyDisk>& disk) {
  return Must(Engine::Open({.threads = 3,
                            .device = {"cpu"},
                            .data_dir = "disk",
                            .snapshot_after = 1 << 20,
                            .lock_directory = [&](const std::string& /*path*/) { return disk; }}));
}

api::TableSpec SpecOf(std::string_view name) {
  api::TableSpec spec = {.dim = kDim, .optimizer = {{"adagrad", {{"lr", 0.1}}}}};
  if (name == "fixed") spec.rows = kRows;
  if (name == "capped") {
    spec.max_rows = kRows / 4;
    spec.ttl = 0.05;
    spec.admit_after = 2;
  }
  return spec;
}

// One thread's calls.
class Caller {
 public:
  Caller(Engine& engine, int seed) : engine_(engine), random_(seed) {}

  absl::Status Lookup() { return engine_.Lookup({AnyBatch()}).status(); }
  absl::Status Read() { return engine_.Read({AnyTable(), Keys(20)}).status(); }
  absl::Status Write() { return engine_.Write({AnyTable(), Keys(20), Rows(20)}).status(); }
  absl::Status Delete() { return engine_.Delete({AnyTable(), Keys(20)}).status(); }
  absl::Status Snapshot() { return engine_.Snapshot(); }

  absl::Status Update() {
    return engine_.Update({AnyBatch(), {Rows(8).Reshaped({4, 2 * kDim})}}).status();
  }

  // Other threads send the same change under the same id.
  absl::Status Repeat() {
    const std::string id = Cat("repeated ", repeats_++);
    return engine_.Delete({.table = "keyed", .keys = Longs({1}), .request_id = id}).status();
  }

  absl::Status Program() {
    const std::span<const api::Feature> features = AnyFeatures();
    const api::ProgramStep lookup = {
        api::LookupRequest{{features.first(1)}}, {{"keys", "k"}}, {"rows"}};
    const api::ProgramStep update = {api::UpdateRequest{{features.last(1)}},
                                     {{"keys", "k"}, {"grad", "rows"}}};
    return engine_.RunProgram({{{"k", Keys(20)}}, {lookup, update}, {"rows"}}).status();
  }

  absl::Status Alter() {
    api::AlterTableRequest request = {"keyed", {"optimizer", "max_rows"}, SpecOf("keyed")};
    if (random_() % 2 == 0) request.spec.max_rows = kRows / 2;
    return engine_.AlterTable(request).status();
  }

  absl::Status DropAndCreate() {
    RETURN_IF_ERROR(engine_.CreateTable({"brief", SpecOf("brief"), "", true}).status());
    RETURN_IF_ERROR(Update());
    return engine_.DropTable({"brief"}).status();
  }

  // Replaces a table with its own export. Some are given up half way, as by a client that left.
  absl::Status ExportAndImport() {
    const std::string_view name = kTables[random_() % 3];
    ASSIGN_OR_RETURN(Export cut, engine_.BeginExport({&name, 1}, TableCut::Content::kEverything));
    const auto next = [&]() -> absl::StatusOr<std::optional<api::TableBlock>> {
      if (random_() % 8 == 0) return absl::CancelledError("");
      return cut.Next();
    };
    return engine_.ImportTables({cut.headers(), next, /*replace=*/true}).status();
  }

 private:
  const char* AnyTable() { return kTables[random_() % std::size(kTables)]; }
  // No more distinct ones than the lowest max_rows.
  Tensor Keys(int64_t count) {
    Int64s keys = RandomIndices(random_, count, kRows / 4);
    const int64_t first = random_() % 4 * kRows / 4;
    for (int64_t& key : keys) key += first;
    return Longs(keys);
  }
  Tensor Rows(int64_t count) { return RandomTensor(random_, DType::kFloat32, {count, kDim}); }

  // Returns two features, which stay valid until the next call.
  std::span<const api::Feature> AnyFeatures() { return features_ = {{AnyTable()}, {AnyTable()}}; }

  // Some are large enough to be split among the workers.
  api::Batch AnyBatch() {
    const int64_t length = random_() % 8 == 0 ? 1000 : 4;
    return {AnyFeatures(), Keys(8 * length), Longs(Int64s(8, length))};
  }

  Engine& engine_;
  std::mt19937 random_;
  std::vector<api::Feature> features_;
  int repeats_ = 0;
};

TEST(StressTest, EveryCallRunsBesideEveryOtherAndWhatIsLeftOpensAgain) {
  using Call = absl::Status (Caller::*)();
  constexpr Call kCalls[] = {
      &Caller::Lookup,        &Caller::Lookup,          &Caller::Read,           &Caller::Update,
      &Caller::Update,        &Caller::Write,           &Caller::Delete,         &Caller::Repeat,
      &Caller::Repeat,        &Caller::Program,         &Caller::Alter,          &Caller::Snapshot,
      &Caller::DropAndCreate, &Caller::ExportAndImport, &Caller::ExportAndImport};
  constexpr int kSuccesses = 12;  // each thread goes on until all have had this many
  spdlog::set_level(spdlog::level::off);
  auto disk = std::make_shared<FaultyDisk>();
  for (int round = 0; round < 6; ++round) {
    auto engine = Open(disk);
    for (const char* name : kTables) {
      if (!engine->FindTable(name).ok()) Must(engine->CreateTable({name, SpecOf(name)}));
    }
    std::atomic<size_t> behind = std::size(kCalls);
    std::vector<std::jthread> threads;
    for (const Call call : kCalls) {
      threads.emplace_back([&, call, seed = 100 * round + threads.size()] {
        Caller caller(*engine, seed);
        // Relaxed, so that the test itself orders nothing.
        for (int successes = 0; behind.load(std::memory_order_relaxed) > 0;) {
          const absl::Status status = (caller.*call)();
          if (!absl::IsNotFound(status) && !absl::IsCancelled(status)) Must(status);
          if (status.ok() && ++successes == kSuccesses) {
            behind.fetch_sub(1, std::memory_order_relaxed);
          }
          if (successes >= kSuccesses) absl::SleepFor(absl::Milliseconds(10));
        }
      });
    }
    threads.clear();

    // The sweeper and the snapshotter are still at work as it closes or, every other time, dies.
    Must(engine->DropTable({"capped"}));
    const std::string state = Describe(*engine);
    if (round % 2 == 0) Must(engine->Close());
    engine.reset();
    ASSERT_EQ(Describe(*Open(disk->Copy())), state) << round;
  }
}

}  // namespace
}  // namespace sparseops
