#include "server/transport/queue.h"

#include <gtest/gtest.h>

#include <latch>

#include "kernels/base/status.h"

namespace sparseops {
namespace {

using std::chrono::milliseconds;
constexpr JobQueue::Duration kNoDeadline = JobQueue::Duration::max();

struct FunctionJob final : Job {
  explicit FunctionJob(std::function<void(absl::FunctionRef<void()>)> run) : run(std::move(run)) {}
  void Run(absl::FunctionRef<void()> end_turn) override { run(end_turn); }
  std::function<void(absl::FunctionRef<void()>)> run;
};

TEST(JobQueue, RefusesWhatItCouldOnlyAnswerLate) {
  JobQueue queue("jobs", /*threads=*/2, /*limit=*/100);
  FunctionJob job(nullptr);
  for (int i = 0; i < 100; ++i) queue.ObserveJobTime(milliseconds(10));
  int accepted = 0;
  while (queue.Push(job, milliseconds(102)).ok()) ++accepted;
  EXPECT_EQ(accepted, 11);  // the last has 50 ms ahead of it
  EXPECT_TRUE(IsRetryable(Within("lookup", queue.CheckCapacity(milliseconds(102)))));
  EXPECT_TRUE(queue.CheckCapacity(kNoDeadline).ok());
}

TEST(Lane, ManyJobsWaitAtOnceButFewCompute) {
  constexpr int kJobs = 16;
  std::latch all_waiting(kJobs);
  std::atomic<int> computing = 0;
  std::atomic<int> done = 0;
  FunctionJob job([&](absl::FunctionRef<void()> end_turn) {
    EXPECT_LE(++computing, 2);
    std::this_thread::sleep_for(milliseconds(1));
    --computing;
    end_turn();
    end_turn();  // gives up no second turn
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

TEST(Lane, AJobStartsBesideOnesThatHaveRunLong) {
  std::latch started(1);
  std::latch overtaken(1);
  FunctionJob slow([&](absl::FunctionRef<void()> /*end_turn*/) {
    started.count_down();
    overtaken.wait();
  });
  FunctionJob quick([&](absl::FunctionRef<void()> /*end_turn*/) { overtaken.count_down(); });
  Lane lane("jobs", /*computing=*/1, /*waiting=*/0, /*queue_limit=*/1);
  const Lane::Clock::time_point before = Lane::Clock::now();
  EXPECT_TRUE(lane.Submit(slow, kNoDeadline).ok());
  EXPECT_TRUE(lane.Submit(quick, kNoDeadline).ok());
  started.wait();
  lane.EndLongTurns(before);
  EXPECT_EQ(lane.queue().size(), 1);
  lane.EndLongTurns(Lane::Clock::now() + Lane::kLongTurn);
  overtaken.wait();
}

TEST(Lane, ParkedJobsRunInOrderAsEachLeavesTheLine) {
  const int lock = 0;
  std::latch done(2);
  std::vector<int> order;
  Lane lane("jobs", /*computing=*/2, /*waiting=*/0, /*queue_limit=*/2);
  const auto numbered = [&](int number) {
    return FunctionJob([&, number](absl::FunctionRef<void()> /*end_turn*/) {
      order.push_back(number);
      lane.LeaveLine(&lock);
      done.count_down();
    });
  };
  FunctionJob jobs[] = {numbered(0), numbered(1), numbered(2)};
  EXPECT_TRUE(lane.MarkStuck(&lock, /*is_first=*/false));
  EXPECT_FALSE(lane.MarkStuck(&lock, /*is_first=*/false));
  EXPECT_TRUE(lane.Park(&lock, jobs[0]).ok());
  EXPECT_TRUE(lane.Park(&lock, jobs[1]).ok());
  EXPECT_TRUE(IsRetryable(lane.Park(&lock, jobs[2])));
  lane.LeaveLine(&lock);
  done.wait();
  EXPECT_EQ(order, (std::vector{0, 1}));
  EXPECT_FALSE(lane.IsStuck(&lock));
}

}  // namespace
}  // namespace sparseops
