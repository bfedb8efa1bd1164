#include "client/cpp/internal/call.h"

#include <grpcpp/alarm.h>

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "absl/container/inlined_vector.h"
#include "client/cpp/internal/connection.h"

namespace sparseops::client {
namespace {

constexpr auto kQuickCall = std::chrono::microseconds(200);

// A plan in progress. It never waits: its driver waits on the queue, for no longer than `wake`.
class Call {
 public:
  // Its attempts have `owner`.
  Call(const Cluster& cluster, const ClientOptions& options, AnyPlan& plan, Queue& queue,
       Clock::time_point start, void* owner = nullptr)
      : cluster_(cluster),
        options_(options),
        plan_(plan),
        queue_(queue),
        owner_(owner),
        start_(start),
        deadline_(Later(start, options.timeout)) {}

  bool done() const { return plan_.round() == nullptr; }

  Clock::time_point wake() const {
    Clock::time_point wake = deadline_;
    for (const Leg& leg : legs_) {
      if (leg.open) wake = std::min(wake, leg.due);
    }
    return wake;
  }

  // Does all that can be done now.
  void Advance() {
    while (const Round* round = plan_.round()) {
      const Clock::time_point now = Clock::now();
      if (legs_.empty()) BeginRound(*round, now);
      for (size_t i = 0; i < legs_.size(); ++i) {
        if (legs_[i].open) AdvanceLeg(i, *round, now);
      }
      if (std::ranges::any_of(legs_, &Leg::open)) return;
      plan_.Resume(std::exchange(replies_, {}));
      for (Leg& leg : legs_) {  // only now, as a reply may lie in its session's region
        if (leg.answer) queue_.KeepIfReusable(std::move(leg.answer));
      }
      legs_.clear();
    }
  }

  void OnBack(const Attempt* back) {
    const auto is_back = [back](const Try& one) { return one.attempt.get() == back; };
    size_t i = 0;
    while (std::ranges::none_of(legs_[i].tries, is_back)) ++i;
    Leg& leg = legs_[i];
    const auto place = std::ranges::find_if(leg.tries, is_back);
    auto [server, attempt] = std::move(*place);
    leg.tries.erase(place);

    const Round& round = *plan_.round();
    Failure failure = server->Judge(*attempt, IsChange(round.method));
    if (failure.resend) {
      leg.due = {};
      return;
    }
    if (failure.status.ok()) {
      replies_[i].emplace().Swap(&attempt->reply);
      leg.answer = std::move(attempt);
      return Close(leg);
    }
    // A proxy that was told of the deadline may be the first to report it.
    const bool expired =
        absl::IsDeadlineExceeded(failure.status) ||
        (attempt->status.error_code() == grpc::DEADLINE_EXCEEDED && Clock::now() >= deadline_);
    if (expired) failure.status = TimedOut(server->address(), options_.timeout);
    queue_.KeepIfReusable(std::move(attempt));
    if (!leg.tries.empty()) return;  // another replica may still answer
    const auto due = leg.retries.After(failure, cluster_.replicas(round.requests[i].shard) - 1);
    if (!due.ok()) return Fail(i, due.status());
    leg.due = *due;
  }

  void Cancel() { cancelled_ = true; }

 private:
  struct Try {
    const Connection* server;
    std::unique_ptr<Attempt> attempt;
  };

  // One request of the round.
  struct Leg {
    Retries retries;
    Clock::time_point due;  // of its next try, or of the next look at a late one
    bool open = true;
    absl::InlinedVector<Try, 1> tries;  // in flight; only replicas get more than one
    std::unique_ptr<Attempt> answer;
  };

  void BeginRound(const Round& round, Clock::time_point now) {
    replies_.assign(round.requests.size(), absl::Status(absl::StatusCode::kUnknown, ""));
    for (size_t i = 0; i < round.requests.size(); ++i) {
      legs_.push_back({Retries(options_, start_), now + round.delay});
    }
  }

  void AdvanceLeg(size_t i, const Round& round, Clock::time_point now) {
    Leg& leg = legs_[i];
    const Request& request = round.requests[i];
    if (cancelled_) return Fail(i, leg.retries.Conclude(Interrupted()));
    if (now >= deadline_) {
      if (leg.tries.empty() && leg.retries.started()) return Fail(i, leg.retries.GiveUp());
      const std::string& address =
          leg.tries.empty() ? cluster_.address(request.shard) : leg.tries.back().server->address();
      return Fail(i, leg.retries.Conclude(TimedOut(address, options_.timeout)));
    }
    if (now < leg.due) return;
    for (const Try& late : leg.tries) late.attempt->Nudge();
    if (!leg.tries.empty() && !AskAnother(leg, request.shard)) {
      leg.due = now + Patience(options_) / 8;
      return;
    }
    const Connection& server = cluster_.Pick(request.shard);
    const Timeout left = options_.timeout ? Timeout(deadline_ - now) : std::nullopt;
    leg.tries.push_back({&server, server.StartCall(round.method, request.message, left, queue_)});
    leg.tries.back().attempt->owner = owner_;
    leg.due = now + Patience(options_);
  }

  // Whether a request that a replica has not answered in time should also go to another. Its tries
  // go on, as they may only be slow. An earlier one whose server has shown life since says just
  // that, so a long call runs twice at most.
  bool AskAnother(const Leg& leg, int shard) const {
    const Try& latest = leg.tries.back();
    if (!latest.server->replica()) return false;
    latest.server->Suspect(latest.attempt->start);
    const auto alive = [](const Try& earlier) { return earlier.server->Usable(); };
    return options_.retry && std::none_of(leg.tries.begin(), leg.tries.end() - 1, alive) &&
           cluster_.Usable(shard);
  }

  void Close(Leg& leg) {
    for (Try& unanswered : leg.tries) queue_.Abandon(std::move(unanswered.attempt));
    leg.tries.clear();
    leg.open = false;
  }

  void Fail(size_t i, const absl::Status& status) {
    Close(legs_[i]);
    replies_[i] = status;
  }

  const Cluster& cluster_;
  const ClientOptions& options_;
  AnyPlan& plan_;
  Queue& queue_;
  void* const owner_;
  const Clock::time_point start_;
  const Clock::time_point deadline_;
  bool cancelled_ = false;
  std::vector<Leg> legs_;
  Replies replies_;
};

// One thread for the process, which does what no caller is waiting for.
class Background {
 public:
  // Starts it on first use.
  static Background& Get() {
    static auto* const background = new Background;
    return *background;
  }

  std::function<void()> Start(BackgroundCall work) {
    const uint64_t id = ++last_id_;
    Post([this, id, work = std::move(work), start = Clock::now()] {
      Advance(jobs_.try_emplace(id, id, work, queue_, start).first->second);
    });
    return [this, id] { Post([this, id] { Cancel(id); }); };
  }

  // The latest, whose sessions are likeliest to be for the same servers.
  std::unique_ptr<Queue> LendQueue() {
    const std::lock_guard lock(spares_mutex_);
    if (spares_.empty()) return std::make_unique<Queue>();
    std::unique_ptr<Queue> queue = std::move(spares_.back());
    spares_.pop_back();
    return queue;
  }

  void Keep(std::unique_ptr<Queue> queue) {
    queue->CloseStale();
    if (!queue->Drained()) {
      return Post([this, queue = std::shared_ptr(std::move(queue))] { retired_.push_back(queue); });
    }
    const std::lock_guard lock(spares_mutex_);
    spares_.push_back(std::move(queue));
  }

 private:
  struct Job {
    Job(uint64_t id, BackgroundCall given, Queue& queue, Clock::time_point start)
        : id(id),
          work(std::move(given)),
          call(*work.cluster, *work.options, *work.plan, queue, start, this) {}

    uint64_t id;
    BackgroundCall work;
    Call call;
    Clock::time_point wake;
  };

  Background() { std::thread(&Background::Run, this).detach(); }

  // Only this, `last_id_` and `spares_` are for other threads.
  void Post(std::function<void()> task) {
    std::unique_lock lock(mutex_);
    inbox_.push_back(std::move(task));
    const bool ring = on_queue_ && !ringing_;
    ringing_ |= ring;
    lock.unlock();
    if (ring) bell_.Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), &rung_);
    posted_.notify_one();
  }

  void Run() {
    for (Clock::time_point tended = Clock::now();;) {
      Wait();
      const Clock::time_point now = Clock::now();
      while (!wakes_.empty() && wakes_.begin()->first <= now) {
        Advance(jobs_.at(wakes_.begin()->second));
      }
      if (now - tended < kInterruptPeriod) continue;
      tended = now;
      // Left to itself gRPC does the I/O of idle connections every 5 seconds, so reconnecting
      // would take as long, and so would a server's goodbye.
      Handle(queue_.Next(Seconds(0)));
      queue_.CloseStale();
      std::erase_if(retired_, [](const auto& queue) {
        queue->CloseStale();
        return queue->Drained();
      });
      const std::lock_guard lock(spares_mutex_);
      std::erase_if(spares_, [](const auto& queue) { return !queue->CloseStale(); });
    }
  }

  // Without jobs it keeps off the queue, where it would take the I/O out of callers' hands.
  void Wait() {
    std::unique_lock lock(mutex_);
    if (jobs_.empty()) {
      posted_.wait_for(lock, kInterruptPeriod, [this] { return !inbox_.empty(); });
    } else {
      on_queue_ = inbox_.empty();
      const Seconds longest = on_queue_ ? kInterruptPeriod : Seconds(0);
      lock.unlock();
      Attempt* const back =
          queue_.Next(std::min<Seconds>(wakes_.begin()->first - Clock::now(), longest));
      lock.lock();
      on_queue_ = false;
      lock.unlock();
      Handle(back);
      lock.lock();
    }
    const std::vector<std::function<void()>> tasks = std::exchange(inbox_, {});
    lock.unlock();
    for (const auto& task : tasks) task();
  }

  void Handle(const Attempt* back) {
    if (back == &rung_) {
      const std::lock_guard lock(mutex_);
      ringing_ = false;
    } else if (back != nullptr) {
      Job& job = *static_cast<Job*>(back->owner);
      job.call.OnBack(back);
      Advance(job);
    }
  }

  void Cancel(uint64_t id) {
    const auto found = jobs_.find(id);
    if (found == jobs_.end()) return;
    found->second.call.Cancel();
    Advance(found->second);
  }

  void Advance(Job& job) {
    wakes_.erase({job.wake, job.id});
    job.call.Advance();
    if (job.call.done()) return jobs_.extract(job.id).mapped().work.done();
    job.wake = job.call.wake();
    wakes_.emplace(job.wake, job.id);
  }

  std::atomic<uint64_t> last_id_ = 0;
  std::mutex mutex_;  // for the next four
  std::condition_variable posted_;
  std::vector<std::function<void()>> inbox_;
  bool on_queue_ = false;  // so that it takes the bell to wake the thread
  bool ringing_ = false;
  grpc::Alarm bell_;
  Attempt rung_;  // what comes back for the bell

  std::mutex spares_mutex_;
  std::vector<std::unique_ptr<Queue>> spares_;  // of calls that ran on their callers' threads

  Queue queue_;
  std::map<uint64_t, Job> jobs_;
  std::set<std::pair<Clock::time_point, uint64_t>> wakes_;  // one for each job
  std::vector<std::shared_ptr<Queue>> retired_;
};

}  // namespace

void RunHere(const Cluster& cluster, const ClientOptions& options, AnyPlan& plan) {
  if (plan.round() == nullptr) return;
  std::atomic<bool>& quick = cluster.quick(plan.round()->method);
  const Clock::time_point start = Clock::now();
  std::unique_ptr<Queue> queue = Background::Get().LendQueue();
  Call call(cluster, options, plan, *queue, start);
  Clock::time_point now = start;
  Clock::time_point ask = start + kInterruptPeriod;
  for (call.Advance(); !call.done(); call.Advance()) {
    const Attempt* back = options.poll && quick ? queue->Poll(start + kQuickCall) : nullptr;
    if (back == nullptr) back = queue->Next(std::min(call.wake(), ask) - Clock::now());
    now = Clock::now();
    if (back != nullptr) {
      call.OnBack(back);
    } else if (now >= ask) {
      ask = now + kInterruptPeriod;
      if (options.interrupted && options.interrupted()) call.Cancel();
    }
  }
  quick = now - start < kQuickCall;
  Retire(std::move(queue));
}

std::function<void()> RunInBackground(BackgroundCall call) {
  return Background::Get().Start(std::move(call));
}

void StartBackground() { Background::Get(); }

void Retire(std::unique_ptr<Queue> queue) { Background::Get().Keep(std::move(queue)); }

}  // namespace sparseops::client
