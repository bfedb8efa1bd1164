#include "server/rpc/queue.h"

#include <gtest/gtest.h>

#include <latch>

#include "kernels/core/call_scope.h"

namespace sparseops {
namespace {

using std::chrono::milliseconds;
constexpr JobQueue::Duration kNoDeadline = JobQueue::Duration::max();

struct FunctionJob final : Job {
  explicit FunctionJob(std::function<void(absl::FunctionRef<void()>)> run) : run(std::move(run)) {}
  void Run(absl::FunctionRef<void()> on_waiting) override { run(on_waiting); }
  std::function<void(absl::FunctionRef<void()>)> run;
};

TEST(JobQueue, RefusesWhatItCouldOnlyAnswerLate) {
  JobQueue queue("jobs", /*threads=*/2, /*limit=*/100);
  FunctionJob job(nullptr);
  for (int i = 0; i < 100; ++i) queue.Record(milliseconds(10));
  int admitted = 0;
  while (queue.Push(job, milliseconds(102)).ok()) ++admitted;
  EXPECT_EQ(admitted, 11);  // the last has 50 ms ahead of it
  EXPECT_TRUE(IsMomentary(Within("lookup", queue.CheckRoom(milliseconds(102)))));
  EXPECT_TRUE(queue.CheckRoom(kNoDeadline).ok());
}

TEST(Lane, ManyJobsWaitAtOnceButFewCompute) {
  constexpr int kJobs = 16;
  std::latch all_waiting(kJobs);
  std::atomic<int> computing = 0;
  std::atomic<int> done = 0;
  FunctionJob job([&](absl::FunctionRef<void()> on_waiting) {
    EXPECT_LE(++computing, 2);
    std::this_thread::sleep_for(milliseconds(1));
    --computing;
    on_waiting();
    on_waiting();  // gives up no second turn
    all_waiting.arrive_and_wait();
    ++done;
  });
  {
    Lane lane("jobs", /*computing=*/2, /*waiting=*/kJobs, /*queue_limit=*/kJobs);
    for (int i = 0; i < kJobs; ++i) EXPECT_TRUE(lane.Submit(job, kNoDeadline).ok());
    all_waiting.wait();
  }
  EXPECT_EQ(done, kJobs);
}

}  // namespace
}  // namespace sparseops
