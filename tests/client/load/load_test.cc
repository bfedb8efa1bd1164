// The load generator's arithmetic, on a simulated clock.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "client/load/bottleneck.h"
#include "client/load/keys.h"
#include "client/load/search.h"

namespace sparseops::load {
namespace {

using ::testing::HasSubstr;
using ::testing::Optional;
using namespace std::chrono_literals;

double Ms(Nanos time) { return Seconds(time).count() * 1e3; }

// One caller, its clock and its server.
struct Simulation {
  StepResult Run(const StepPlan& plan) {
    const std::unique_ptr<Caller> caller = std::make_unique<FakeCaller>(*this);
    return {plan, RunCallers(plan, {&caller, 1}, FakeClock(*this), [] { return false; })};
  }

  struct FakeClock final : Clock {
    explicit FakeClock(Simulation& world) : world(world) {}
    Nanos Now() const override { return world.now; }
    void SleepUntil(Nanos time) const override { world.now = time + world.oversleep; }
    Simulation& world;
  };

  struct FakeCaller final : Caller {
    explicit FakeCaller(Simulation& world) : world(world) {}
    CallKind Prepare() override {
      world.now += world.preparation;
      return CallKind::kLookup;
    }
    absl::Status Call() override {
      const bool stalled = world.now >= world.stall_start && world.now < world.stall_end;
      if (stalled && !world.stall_error.ok()) {
        world.now += 10 * world.service;
        return world.stall_error;
      }
      world.now = (stalled ? world.stall_end : world.now) + world.service;
      return absl::OkStatus();
    }
    Simulation& world;
  };

  Nanos service = 1us;
  Nanos stall_start{};
  Nanos stall_end{};
  absl::Status stall_error;  // given during the stall, instead of a late reply
  Nanos preparation{};
  Nanos oversleep{};
  Nanos now{};
};

TEST(Histogram, PercentilesAreNeverLowAndAtMostOneIn128High) {
  Random random(1);
  std::vector<Nanos> values;
  Histogram halves[2];
  for (int i = 0; i < 10'000; ++i) {
    values.emplace_back(random.Bits() >> (24 + random.Below(40)));
    halves[i % 2].Observe(values.back());
  }
  halves[0].Merge(halves[1]);
  std::ranges::sort(values);
  for (int permille = 1; permille <= 1000; ++permille) {
    const Nanos exact = values[10 * permille - 1];
    const Nanos reported = halves[0].Percentile(permille / 10.0);
    EXPECT_GE(reported, exact) << permille;
    EXPECT_LE(reported, exact + exact / 128) << permille;
  }
  EXPECT_EQ(halves[0].Percentile(100), values.back());
  EXPECT_NEAR(Ms(halves[0].Mean()), Ms(std::reduce(values.begin(), values.end())) / 1e4, 1e-5);
}

// A tenth of the calls fall due in the stall, and their waits are uniform from 0 to 1 s.
TEST(OpenLoop, ChargesAStallToEveryCallThatFellDueInIt) {
  const StepResult step = Simulation{.stall_start = 4s, .stall_end = 5s}.Run(
      {.rate = 10'000, .warmup = 1s, .duration = 10s});
  const Histogram latency = step.tally.Latency();
  EXPECT_NEAR(step.Throughput(), 10'000, 100);
  EXPECT_NEAR(Ms(latency.Percentile(50)), 0.001, 1e-5);
  EXPECT_NEAR(Ms(latency.Percentile(95)), 505, 15);
  EXPECT_NEAR(Ms(latency.Percentile(99)), 901, 15);
  EXPECT_NEAR(Ms(latency.Percentile(99.9)), 990, 10);
  EXPECT_NEAR(Ms(latency.max()), 1000, 1);
  EXPECT_TRUE(RanOutOfCallers(step));
  EXPECT_EQ(ClientBottleneck(step), std::nullopt);
}

// An M/D/1 queue at a load of r waits r / (2 - 2r) services on average. Even arrivals never wait.
TEST(OpenLoop, ArrivalsArePoisson) {
  const StepResult step = Simulation{.service = 1ms}.Run({.rate = 500, .duration = 200s});
  EXPECT_NEAR(Ms(step.tally.Latency().Mean()), 1.5, 0.02);
  EXPECT_NEAR(static_cast<double>(step.tally.queued) / step.tally.calls, 0.5, 0.01);
}

TEST(OpenLoop, OverloadEndsOnTimeAndCountsWhatWasNeverSent) {
  Simulation world = {.service = 1ms};
  const StepResult step = world.Run({.rate = 4000, .duration = 10s});
  EXPECT_LE(world.now, 10s + kGracePeriod + 1ms);
  EXPECT_NEAR(step.Throughput(), 1000, 1);
  EXPECT_EQ(step.tally.calls, 40'000);
  EXPECT_NEAR(step.tally.calls - step.tally.unsent, 11'000, 2);
  EXPECT_EQ(step.tally.Latency().count(), step.tally.calls);
  EXPECT_FALSE(MeetsTarget(step, 1h));
}

TEST(ClosedLoop, SeesAStallOnce) {
  const StepResult step = Simulation{.service = 1ms, .stall_start = 4s, .stall_end = 5s}.Run(
      {.warmup = 1s, .duration = 10s});
  EXPECT_NEAR(step.Throughput(), 900, 0.2);
  EXPECT_NEAR(Ms(step.tally.Latency().Percentile(99.9)), 1, 0.01);
  EXPECT_EQ(step.tally.Latency().max(), 1001ms);
}

TEST(Step, LeavesOutTheWarmUp) {
  for (const std::optional<double> rate : {std::optional<double>(), {100}}) {
    const StepResult step = Simulation{.service = 100us, .stall_end = 500ms}.Run(
        {.rate = rate, .warmup = 1s, .duration = 1s});
    EXPECT_GT(step.tally.calls, 70);
    EXPECT_LT(step.tally.Latency().max(), 1ms);
  }
}

TEST(Step, CountsErrorsByCodeAndKeepsOnlyTimeoutsInTheLatency) {
  for (const absl::Status& error :
       {absl::UnavailableError("x"), absl::DeadlineExceededError("x")}) {
    const StepResult step =
        Simulation{.service = 1ms, .stall_start = 1s, .stall_end = 2s, .stall_error = error}.Run(
            {.duration = 3s});
    EXPECT_EQ(step.tally.errors.at(error.code()).count, 100);
    EXPECT_EQ(step.tally.calls, 2100);
    EXPECT_EQ(step.tally.Latency().max(), absl::IsUnavailable(error) ? 1ms : 10ms);
    EXPECT_FALSE(MeetsTarget(step, 1h));
  }
}

TEST(Bottleneck, NamesEachWayInWhichTheClientLimitsAStep) {
  const StepPlan closed = {.duration = 1s};
  const StepPlan open = {.rate = 100, .duration = 1s};
  StepResult step = Simulation{.service = 1ms, .preparation = 100us}.Run(closed);
  EXPECT_EQ(ClientBottleneck(step), std::nullopt);
  step.plan.concurrency = 2;
  step.cpu_share = 0.5;
  EXPECT_EQ(ClientBottleneck(step), std::nullopt);
  step.busy_share = 1;
  EXPECT_THAT(ClientBottleneck(step), Optional(HasSubstr("other processes the rest")));
  step.cpu_share = 0.9;
  EXPECT_THAT(ClientBottleneck(step), Optional(HasSubstr("90% of its cores")));
  step.paused_share = 0.3;
  EXPECT_THAT(ClientBottleneck(step), Optional(HasSubstr("not let run for 30%")));
  EXPECT_THAT(ClientBottleneck(Simulation{.service = 1ms, .preparation = 1ms}.Run(closed)),
              Optional(HasSubstr("50% of their time drawing keys")));
  EXPECT_THAT(ClientBottleneck(Simulation{.service = 100us, .oversleep = 1ms}.Run(open)),
              Optional(HasSubstr("sent calls late")));
}

TEST(Search, EndsBetweenARateThatMeetsTheTargetAndOneJustAboveThatDoesNot) {
  const auto step_at = [](double rate) {
    return Simulation{.service = 1ms}.Run({.rate = rate, .duration = 20s});
  };
  double best = 0;
  const auto meets = [&](double rate) {
    const bool met = MeetsTarget(step_at(rate), 5ms);
    if (met) best = rate;
    return met;
  };
  ASSERT_TRUE(BisectRates(1000, meets).ok());
  EXPECT_LE(step_at(best).tally.Latency().Percentile(99), 5ms);
  EXPECT_GT(step_at(best + 10).tally.Latency().Percentile(99), 5ms);
  EXPECT_NEAR(best, 560, 40);  // where Erlang's formula for M/D/1 has a p99 of 5 services
}

TEST(Search, ALooseTargetIsNotMetAboveCapacity) {
  EXPECT_TRUE(MeetsTarget(Simulation{.service = 1ms}.Run({.rate = 950, .duration = 5s}), 1h));
  EXPECT_FALSE(MeetsTarget(Simulation{.service = 1ms}.Run({.rate = 1080, .duration = 5s}), 1h));
}

TEST(Keys, FollowTheirLaw) {
  constexpr int kDraws = 2'000'000;
  for (const auto& [count, alpha] :
       {std::pair(1, 1.05), {6, 2.0}, {100, 0.0}, {1000, 0.6}, {5000, 1.05}}) {
    Random random(2);
    std::vector<int64_t> keys(kDraws);
    KeySampler(count, alpha).Fill(random, keys);
    std::vector<int> drawn(count);
    for (const int64_t key : keys) ++drawn.at(key);
    std::ranges::sort(drawn, std::greater());
    EXPECT_GT(drawn.back(), 0);

    std::vector<double> odds(count);
    for (int rank = 0; rank < count; ++rank) odds[rank] = std::pow(rank + 1, -alpha);
    const double total = std::reduce(odds.begin(), odds.end());
    double gap = 0;  // between the two distribution functions
    for (int rank = 0; rank < count; ++rank) {
      gap += static_cast<double>(drawn[rank]) / kDraws - odds[rank] / total;
      ASSERT_NEAR(gap, 0, 0.004) << count << " keys, rank " << rank;
    }
  }
}

}  // namespace
}  // namespace sparseops::load
