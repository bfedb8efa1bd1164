// The stream pool, the memory budget and every kind of failure, on the emulator.
#include "kernels/cuda/device.h"

#include <gmock/gmock.h>

#include <future>
#include <thread>

#include "tests/support/cuda_emulator/emulator.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

using emulator::Count;
using emulator::Fault;
using testing::Each;

constexpr auto kExhausted = absl::StatusCode::kResourceExhausted;
constexpr auto kUnavailable = absl::StatusCode::kUnavailable;
constexpr auto kUnusable = absl::StatusCode::kFailedPrecondition;
constexpr int64_t kMiB = 1 << 20;

// Two tables of one row each, with different optimizers, so that a step takes two launches.
class TwoRows {
 public:
  explicit TwoRows(Device& device) : memory_(Must(device.AllocateRows(3 * kRowBytes))) {}

  // Subtracts 1 from every weight.
  absl::Status Step(Stream& stream) const {
    ASSIGN_OR_RETURN(const Tensor gradient, stream.ToDevice(Floats({1, 1, 1, 1})));
    const Offsets one = Offsets::Uniform(1, 1);
    const Int64s addresses = {layout().Address(0), layout().Address(1)};
    const auto job = [&](int64_t row, StepRule rule) {
      return StepJob{.rows = RowList::At(addresses).Slice(row, 1),
                     .slots = {Strided{}.Shifted(kRowBytes)},
                     .dtype = DType::kFloat32,
                     .dim = 4,
                     .groups = one.bags(),
                     .gradients = RowList::Consecutive(Strided::Over(gradient.data(), 0), 1),
                     .rule = rule,
                     .constants = {.lr = 1}};
    };
    return stream.Step(std::array{job(0, StepRule::kSgd), job(1, StepRule::kMomentum)});
  }

  Doubles Read(Stream& stream) const {
    const Tensor out = Must(stream.Allocate(DType::kFloat32, {2, 4}));
    Must(stream.Copy({RowList::Consecutive(layout(), 2),
                      RowList::Consecutive(Strided::Over(out.data(), kRowBytes), 2), kRowBytes}));
    return Values(Must(stream.ToHost(out)));
  }

 private:
  static constexpr int64_t kRowBytes = 16;
  Strided layout() const { return Strided::Over(memory_.get(), kRowBytes); }

  Memory memory_;
};

void AwaitHeldKernel() {
  while (Count().held_waits == 0) std::this_thread::yield();
}

class CudaDeviceTest : public testing::Test {
 protected:
  void TearDown() override {
    device.reset();
    emulator::Reset();
    EXPECT_EQ(Count().live_bytes, 0);
    EXPECT_EQ(Count().live_handles, 0);
  }

  // With one stream, a leaked workspace would make the next lease wait for ever.
  void Open(CudaOptions options = {.streams = 1}) { device = Must(OpenCudaDevice(options)); }
  std::unique_ptr<Stream> Lease() { return Must(device->Lease()); }

  absl::Status RoundTrip(int64_t bytes) {
    const std::unique_ptr<Stream> stream = Lease();
    std::mt19937 random(bytes);
    const Tensor sent = Longs(RandomIndices(random, bytes / 8, 1000));
    ASSIGN_OR_RETURN(const Tensor imported, stream->ToDevice(sent));
    ASSIGN_OR_RETURN(const Tensor exported, stream->ToHost(imported));
    EXPECT_TRUE(std::ranges::equal(exported.span<int64_t>(), sent.span<int64_t>()));
    return absl::OkStatus();
  }

  std::unique_ptr<Device> device;
};

TEST_F(CudaDeviceTest, OpeningNamesWhyThereIsNoUsableGpu) {
  const std::pair<Fault, std::vector<std::string>> reasons[] = {
      {Fault::kNoDriver, {"no NVIDIA driver"}},
      {Fault::kOldDriver, {"too old", "11.8", "13.0"}},
      {Fault::kNoGpu, {"no GPU is visible"}},
      {Fault::kOldGpu, {"not supported", "compute capability 7.5"}},
      {Fault::kOutOfMemory, {"out of memory"}}};
  for (const auto& [fault, words] : reasons) {
    emulator::Inject(fault);
    EXPECT_TRUE(Refused(OpenCudaDevice({}), words, kUnusable));
    emulator::Clear(fault);
  }
  EXPECT_TRUE(Refused(OpenCudaDevice({.index = 2}), {"no GPU cuda:2"}, kUnusable));
  EXPECT_TRUE(Refused(OpenCudaDevice({.memory_limit = 100}), {"--device-memory-limit"}, kUnusable));
}

TEST_F(CudaDeviceTest, OneThreadCanUseTwoGpusInTurn) {
  Open();
  const std::unique_ptr<Device> second = Must(OpenCudaDevice({.index = 1}));
  EXPECT_EQ(second->name(), "cuda:1");
  const TwoRows rows[] = {TwoRows(*device), TwoRows(*second)};
  const std::unique_ptr<Stream> streams[] = {Lease(), Must(second->Lease())};
  for (const int gpu : {0, 1, 0}) Must(rows[gpu].Step(*streams[gpu]));
  EXPECT_THAT(rows[1].Read(*streams[1]), Each(-1));
  EXPECT_THAT(rows[0].Read(*streams[0]), Each(-2));
}

TEST_F(CudaDeviceTest, FinishMakesWorkVisibleToOtherStreams) {
  Open({.streams = 2});
  const TwoRows rows(*device);
  const std::unique_ptr<Stream> writer = Lease();
  Must(rows.Step(*writer));
  Must(writer->Finish());
  EXPECT_THAT(rows.Read(*Lease()), Each(-1));
}

TEST_F(CudaDeviceTest, CopiesOfOneCallProceedWhileTheKernelOfAnotherRuns) {
  Open({.streams = 2});
  const TwoRows rows(*device);
  emulator::Inject(Fault::kHold);
  auto slow = std::async(std::launch::async, [&] {
    const std::unique_ptr<Stream> stream = Lease();
    Must(rows.Step(*stream));
    return rows.Read(*stream);
  });
  AwaitHeldKernel();
  for (int call = 0; call < 3; ++call) Must(RoundTrip(6 * kMiB));
  EXPECT_EQ(Count().held_waits, 1);
  emulator::Clear(Fault::kHold);
  EXPECT_THAT(slow.get(), Each(-1));
}

TEST_F(CudaDeviceTest, ManyThreadsShareFewStreams) {
  Open({.streams = 2});
  std::vector<std::future<Doubles>> results(6);
  for (auto& result : results) {
    result = std::async(std::launch::async, [&] {
      const TwoRows rows(*device);
      for (int step = 0; step < 20; ++step) Must(rows.Step(*Lease()));
      return rows.Read(*Lease());
    });
  }
  for (auto& result : results) EXPECT_THAT(result.get(), Each(-20));
}

TEST_F(CudaDeviceTest, AllFeaturesTakeOneCopyAndOneLaunch) {
  Open();
  const std::unique_ptr<Stream> stream = Lease();
  const Tensor table = Must(stream->ToDevice(Floats(Doubles(64, 1))));
  const Tensor out = Must(stream->Allocate(DType::kFloat32, {26, 64}));
  const Int64s addresses(2, Strided::Over(table.data(), 0).base);
  const Offsets bag = Offsets::Uniform(1, 2);
  const float weights[] = {1, 2};
  std::vector<PoolJob> jobs;
  for (int64_t feature = 0; feature < 26; ++feature) {
    jobs.push_back({.rows = RowList::At(addresses),
                    .bags = bag.bags(),
                    .dtype = DType::kFloat32,
                    .dim = feature + 1,
                    .weights = weights,
                    .out = Strided::Over(out.data(), 0).Shifted(feature * 256)});
  }
  const emulator::Counters before = Count();
  Must(stream->Pool(jobs));
  EXPECT_EQ(Count().copies - before.copies, 1);
  EXPECT_EQ(Count().launches - before.launches, 1);
}

TEST_F(CudaDeviceTest, EmptyJobsLaunchNothing) {
  Open();
  const std::unique_ptr<Stream> stream = Lease();
  const emulator::Counters before = Count();
  Must(stream->Copy({.bytes = 4}));
  Must(stream->Pool(std::array{PoolJob{.dtype = DType::kFloat32, .dim = 1}}));
  Must(stream->Step(std::array{StepJob{.dtype = DType::kFloat32, .dim = 1}}));
  EXPECT_EQ(Count().launches, before.launches);
  EXPECT_EQ(Count().copies, before.copies);
}

TEST_F(CudaDeviceTest, RepeatedCallsAllocateNothing) {
  Open();
  const TwoRows rows(*device);
  const auto calls = [&](int64_t bytes) {
    Must(RoundTrip(bytes));
    Must(rows.Step(*Lease()));
  };
  calls(3 * kMiB);
  const int64_t allocations = Count().allocations;
  for (const int64_t bytes : {3 * kMiB, int64_t{8}, 3 * kMiB + 4096, kMiB}) calls(bytes);
  EXPECT_EQ(Count().allocations, allocations);
}

TEST_F(CudaDeviceTest, KernelsOfALongLeaseShareTheirScratch) {
  Open({.streams = 1, .memory_limit = 64 << 10});
  const Memory memory = Must(device->AllocateRows(8));
  const Int64s from(1000, Strided::Over(memory.get(), 0).base);
  const std::unique_ptr<Stream> stream = Lease();
  const Tensor out = Must(stream->Allocate(DType::kInt64, {1000}));
  const RowList to = RowList::Consecutive(Strided::Over(out.data(), 8), 1000);
  for (int call = 0; call < 30; ++call) Must(stream->Copy({RowList::At(from), to, 8}));
  EXPECT_THAT(Values(Must(stream->ToHost(out))), Each(0));
}

TEST_F(CudaDeviceTest, AWorkspaceKeepsAtMostAQuarterOfItsShare) {
  Open({.streams = 1, .memory_limit = 8 * kMiB});
  const int64_t staging = Count().live_bytes;
  for (int64_t bytes = 1000; bytes < 7 * kMiB; bytes += bytes / 2) {
    Must(RoundTrip(bytes));
    EXPECT_LE(Count().live_bytes - staging, 2 * kMiB);
  }
}

TEST_F(CudaDeviceTest, TablesLeaveCapacityForCallsAndReturnTheirMemory) {
  Open({.streams = 2, .memory_limit = 8 * kMiB});
  Must(RoundTrip(kMiB));
  Memory rows = Must(device->AllocateRows(7 * kMiB));  // needs what the idle workspace kept
  EXPECT_LE(Count().live_bytes, 8 * kMiB);
  EXPECT_TRUE(Refused(device->AllocateRows(64), {"cuda:0", "--device-memory-limit"}, kExhausted));
  Must(RoundTrip(kMiB / 2));
  EXPECT_TRUE(Refused(RoundTrip(kMiB), {"cuda:0", "--device-memory-limit"}, kExhausted));
  rows.reset();
  Must(RoundTrip(7 * kMiB));
  Must(device->AllocateRows(7 * kMiB));
}

TEST_F(CudaDeviceTest, ACallTakesTheScratchOfIdleWorkspaces) {
  Open({.streams = 2, .memory_limit = 8 * kMiB});
  const std::unique_ptr<Stream> stream = Lease();
  Must(RoundTrip(kMiB));
  EXPECT_TRUE(stream->Allocate(DType::kUInt8, {7 * kMiB + kMiB / 2}).ok());
}

TEST_F(CudaDeviceTest, RunningOutOfMemoryAtAnyPointChangesNothing) {
  Open({.streams = 1, .exact_allocations = true});
  const TwoRows rows(*device);
  int skipped = 0;
  for (;; ++skipped) {
    emulator::Inject(Fault::kOutOfMemory, skipped);
    const absl::Status status = rows.Step(*Lease());
    emulator::Clear(Fault::kOutOfMemory);
    if (status.ok()) break;
    EXPECT_TRUE(Refused(status, {"out of memory"}, kExhausted));
    EXPECT_THAT(rows.Read(*Lease()), Each(0));
  }
  EXPECT_EQ(skipped, 2);  // the gradient, and all the arrays of the jobs
  EXPECT_THAT(rows.Read(*Lease()), Each(-1));
}

TEST_F(CudaDeviceTest, RowsThatTheGpuRefusesCostNothing) {
  Open({.streams = 1, .memory_limit = 8 * kMiB});
  emulator::Inject(Fault::kOutOfMemory);
  EXPECT_TRUE(Refused(device->AllocateRows(7 * kMiB), {"out of memory"}, kExhausted));
  emulator::Clear(Fault::kOutOfMemory);
  EXPECT_TRUE(device->AllocateRows(7 * kMiB).ok());
}

TEST_F(CudaDeviceTest, ARefusedFirstLaunchChangesNothing) {
  Open();
  const TwoRows rows(*device);
  emulator::Inject(Fault::kLaunch);
  EXPECT_TRUE(
      Refused(rows.Step(*Lease()), {"cudaErrorLaunchOutOfResources"}, absl::StatusCode::kInternal));
  emulator::Clear(Fault::kLaunch);
  Must(device->Health());
  EXPECT_THAT(rows.Read(*Lease()), Each(0));
}

TEST_F(CudaDeviceTest, ARefusedLaterLaunchLosesTheDevice) {
  Open();
  const TwoRows rows(*device);
  emulator::Inject(Fault::kLaunch, 1);
  EXPECT_TRUE(Refused(rows.Step(*Lease()), {"cuda:0 is lost"}, kUnavailable));
  EXPECT_TRUE(Refused(device->Health(), {"cudaErrorLaunchOutOfResources"}, kUnavailable));
}

TEST_F(CudaDeviceTest, AStickyErrorFailsEveryCallAndWakesThoseWhoWait) {
  Open({.streams = 2});
  const TwoRows rows(*device);
  std::unique_ptr<Stream> faulty = Lease();
  const std::unique_ptr<Stream> bystander = Lease();
  const Tensor tensor = Must(bystander->ToDevice(Floats({1})));
  std::vector<std::future<absl::Status>> waiting(4);
  for (auto& lease : waiting) {
    lease = std::async(std::launch::async, [&] { return device->Lease().status(); });
  }

  emulator::Inject(Fault::kSticky);
  Must(rows.Step(*faulty));
  const std::vector<std::string> words = {"cuda:0 is lost", "cudaErrorIllegalAddress"};
  EXPECT_TRUE(Refused(faulty->Finish(), words, kUnavailable));
  EXPECT_TRUE(Refused(bystander->ToHost(tensor), words, kUnavailable));
  EXPECT_TRUE(Refused(device->AllocateRows(64), words, kUnavailable));
  faulty.reset();
  for (auto& lease : waiting) EXPECT_TRUE(Refused(lease.get(), words, kUnavailable));
  EXPECT_TRUE(Refused(device->Health(), words, kUnavailable));
}

TEST_F(CudaDeviceTest, AStickyErrorThatNoCallWaitedForIsStillLatched) {
  Open();
  const TwoRows rows(*device);
  emulator::Inject(Fault::kSticky);
  Must(rows.Step(*Lease()));
  EXPECT_TRUE(Refused(device->Health(), {"cudaErrorIllegalAddress"}, kUnavailable));
}

}  // namespace
}  // namespace sparseops
