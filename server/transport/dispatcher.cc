#include "server/transport/dispatcher.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "kernels/base/spin.h"

namespace sparseops {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::string_view kNative = "/sparseops.v1.SparseOps/";

constexpr std::chrono::microseconds kSpinTime(400);
// A poller that is behind computes for this long before it looks at the network again.
constexpr std::chrono::milliseconds kComputeTurn(2);
constexpr std::chrono::milliseconds kStopPollTime(2);
constexpr std::chrono::milliseconds kProgramDrainTime(300);
// Calls of a lane that may wait at once, for different tables or to share a sync of the disk.
constexpr int kWaitingCalls = 32;

// Asks Linux (6.12 and later) for short turns on the CPU. The thread gets no more time in all, but
// when a call wakes it, it goes ahead of a long job instead of waiting for that one's turn to end.
void AskForShortTurns() {
  constexpr uint64_t kNotInherited = 1;  // SCHED_FLAG_RESET_ON_FORK
  struct {                               // sched_attr, which glibc does not declare
    uint32_t size = sizeof(*this), policy = 0;
    uint64_t flags = 0;
    int32_t nice = 0;
    uint32_t priority = 0;
    uint64_t runtime = 0, deadline = 0, period = 0;
  } attributes;
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) != 0) return;
  attributes.runtime = std::chrono::nanoseconds(kSpinTime).count();
  attributes.flags = kNotInherited;
  if (attributes.policy == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

struct Dispatcher::Poller {
  bool behind = false;  // it has not been idle since its last small read
  bool spins = false;
  Clock::time_point idle_since;
  Route* owed = nullptr;  // awaits one call fewer than it should
};

thread_local Dispatcher::Poller Dispatcher::poller;

Dispatcher::Dispatcher(const ServerParts& parts, const ServerOptions& options,
                       std::vector<Method> methods, std::vector<StreamMethod> stream_methods,
                       std::function<void(int64_t)> limit_buffers)
    : parts_(parts),
      options_(options),
      methods_(std::move(methods)),
      stream_methods_(std::move(stream_methods)),
      shard_(Cat(parts.engine.shard().index, "/", parts.engine.shard().count)),
      memory_(MemoryShares(options.memory_limit), parts.engine.memory(), std::move(limit_buffers),
              [this] { TrimPollers(); }),
      small_reads_("small reads", options.threads, options.max_queue),
      large_reads_("large reads", options.threads, kWaitingCalls, options.max_queue),
      // With two turns, a change that waits for a table's lock does not stop all others.
      changes_("changes", std::max(options.threads, 2), kWaitingCalls, options.max_queue) {
  for (const Method& method : methods_) {
    Route& route = AddRoute(method.path, method.name, method.access, &Dispatcher::AwaitRequest);
    route.method = &method;
    const std::string_view path = method.path;
    if (path.starts_with(kNative)) session_routes_[path.substr(kNative.size())] = &route;
  }
  for (const StreamMethod& method : stream_methods_) {
    AddRoute(method.path, method.name, method.access, &Dispatcher::AwaitStream).stream_method =
        &method;
  }
  AddRoute("/sparseops.v1.SparseOps/Session", "session", Access::kRead, &Dispatcher::AwaitSession);
}

// What protoc's service classes do. To gRPC every method is a stream, so that it takes in no
// request before the call has been admitted.
Dispatcher::Route& Dispatcher::AddRoute(const char* path, const char* name, Access access,
                                        void (Dispatcher::*await)(Route&)) {
  using grpc::internal::RpcServiceMethod;
  const int index = static_cast<int>(routes_.size());
  AddMethod(new RpcServiceMethod(path, RpcServiceMethod::BIDI_STREAMING, nullptr));
  MarkMethodRaw(index);
  const bool changes_tables =
      access >= Access::kWrite && std::string_view(path).starts_with(kNative);
  return *routes_.emplace_back(
      new Route{index, name, access, parts_.metrics.ForMethod(name), await, changes_tables});
}

void Dispatcher::Start(std::unique_ptr<grpc::ServerCompletionQueue> queue) {
  events_ = std::move(queue);
  for (const auto& route : routes_) {
    for (int i = 0; i < 2 * options_.threads; ++i) Await(*route);
  }
  for (int i = 0; i < options_.threads; ++i) {
    pollers_.emplace_back([this] { Poll(); });
  }
  watcher_ = std::jthread([this] { Watch(); });
}

void Dispatcher::Watch() {
  while (!stopped_.WaitForNotificationWithTimeout(absl::FromChrono(Lane::kLongTurn / 2))) {
    const Clock::time_point now = Clock::now();
    large_reads_.EndLongTurns(now);
    changes_.EndLongTurns(now);
    open_calls_.CancelOverdue(now);
  }
}

void Dispatcher::Replace(Route& route) {
  if (Route* earlier = std::exchange(poller.owed, &route)) Await(*earlier);
}

void Dispatcher::ForgetCall() {
  if (--calls_ == 0) calls_.notify_all();
}

absl::Status Dispatcher::SubmitTo(Lane& lane, Job& job, JobQueue::Duration time_left) {
  const Clock::time_point now = Clock::now();
  poller.spins = now < std::exchange(poller.idle_since, now) + kSpinTime;
  return lane.Submit(job, time_left);
}

absl::Status Dispatcher::SubmitSmallRead(Job& job, JobQueue::Duration time_left) {
  poller.spins = Clock::now() < poller.idle_since + kSpinTime;
  if (poller.behind && idle_pollers_ == 0) return small_reads_.Push(job, time_left);
  ++calls_;  // keeps the completion queue open
  job.Run([] {});
  if (poller.owed != nullptr) Await(*std::exchange(poller.owed, nullptr));
  ForgetCall();
  poller.behind = true;
  return absl::OkStatus();
}

// Under overload a poller takes turns: it moves what has arrived into the queue, or refuses it, and
// then computes. Calls left in the sockets would grow old unseen.
void Dispatcher::Poll() {
  AskForShortTurns();
  Clock::duration network_turn = kComputeTurn;
  while (true) {
    if (!poller.behind && small_reads_.size() == 0) {
      bool ok = false;
      Event* const event = NextEvent(ok);
      if (event == nullptr) return;
      event->Happen(ok);
      continue;
    }
    poller.behind = !TakeArrivals(Clock::now() + network_turn);
    const Clock::time_point start = poller.idle_since = Clock::now();
    while (Job* job = small_reads_.Pop()) {
      job->Run([] {});
      poller.behind = true;
      if (Clock::now() > start + kComputeTurn) break;
    }
    network_turn = std::max<Clock::duration>(Clock::now() - start, kComputeTurn);
  }
}

bool Dispatcher::TakeArrivals(std::chrono::steady_clock::time_point end) {
  // One poll serves one socket once, which may complete no message.
  constexpr int kPollsUnderLoad = 8;
  for (int in_vain = 0; Clock::now() < end;) {
    void* tag = nullptr;
    bool ok = false;
    if (events_->AsyncNext(&tag, &ok, gpr_inf_past(GPR_CLOCK_MONOTONIC)) ==
        grpc::CompletionQueue::GOT_EVENT) {
      static_cast<Event*>(tag)->Happen(ok);
      in_vain = 0;
    } else if (++in_vain == kPollsUnderLoad || small_reads_.size() < 2) {
      return true;
    }
  }
  return false;
}

// While calls follow each other closely, one thread waits for the next without sleeping. Under a
// light load, none does.
Dispatcher::Event* Dispatcher::NextEvent(bool& ok) {
  using grpc::CompletionQueue;
  void* tag = nullptr;
  ++idle_pollers_;
  CompletionQueue::NextStatus status = CompletionQueue::TIMEOUT;
  if (poller.spins) {
    SpinUntil(poller.idle_since + kSpinTime, [&] {
      status = events_->AsyncNext(&tag, &ok, gpr_inf_past(GPR_CLOCK_MONOTONIC));
      return status != CompletionQueue::TIMEOUT;
    });
  }
  if (status == CompletionQueue::TIMEOUT) {
    status = events_->AsyncNext(&tag, &ok, std::chrono::system_clock::now() + kIdleTime);
  }
  if (status == CompletionQueue::TIMEOUT) ReturnIdleMemory();
  if (status != CompletionQueue::GOT_EVENT && !events_->Next(&tag, &ok)) tag = nullptr;
  --idle_pollers_;
  return static_cast<Event*>(tag);
}

void Dispatcher::Drain(std::chrono::milliseconds limit, std::chrono::milliseconds patience) {
  draining_ = true;
  const Clock::time_point start = Clock::now();
  const Clock::time_point end = start + limit;
  Clock::time_point last_work = start;
  for (int64_t seen = progress_;
       in_flight_ > 0 && Clock::now() < std::min(end, last_work + patience);) {
    std::this_thread::sleep_for(kStopPollTime);
    ends_programs_ = Clock::now() > start + kProgramDrainTime;
    const int64_t progress = progress_;
    if (std::exchange(seen, progress) != progress || working_ > 0) last_work = Clock::now();
  }
  drained_ = true;
}

void Dispatcher::WaitForWork() const {
  while (working_ > 0) std::this_thread::sleep_for(kStopPollTime);
}

void Dispatcher::Stop() {
  // gRPC aborts if a call is awaited on a queue that has shut down.
  for (int64_t calls = calls_; calls > 0; calls = calls_) calls_.wait(calls);
  events_->Shutdown();
  pollers_.clear();
  stopped_.Notify();
}

void Dispatcher::Report(Figures& figures) {
  const CallMemory::Usage usage = memory_.usage();
  constexpr const char* kMemoryHelp = "Memory that is counted against --memory-limit";
  figures.Gauge("memory_bytes", kMemoryHelp, usage.tables, {"use", "tables"});
  figures.Gauge("memory_bytes", kMemoryHelp, usage.calls, {"use", "calls"});
  figures.Gauge("memory_limit_bytes", "--memory-limit", memory_.shares().limit);
  figures.Gauge("table_memory_limit_bytes", "The tables' share of --memory-limit",
                memory_.shares().tables);
  figures.Gauge("threads", "--threads", options_.threads);
  figures.Gauge("calls_in_flight", "Calls that are not answered yet", in_flight_);
  const auto report_queue = [&](const JobQueue& queue, int64_t parked) {
    figures.Gauge("calls_queued", "Calls that wait for a thread", queue.size() + parked,
                  {"queue", queue.name()});
  };
  report_queue(small_reads_, 0);
  for (Lane* lane : {&large_reads_, &changes_}) report_queue(lane->queue(), lane->parked());
  int64_t streams = 0;
  for (const auto& route : routes_) streams += route->open_streams;
  figures.Gauge("open_streams", "Streaming calls that are open", streams);
}

}  // namespace sparseops
