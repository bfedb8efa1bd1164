#include <grpcpp/alarm.h>

#include <set>

#include "kernels/base/thread_pool.h"
#include "server/transport/dispatcher.h"

namespace sparseops {

// Requests are read into memory that only the polling thread's allocator can give back. gRPC has no
// way to wake a chosen thread, so this event goes round until every poller has met it. It owns
// itself, and counts as a call so that the completion queue stays open.
class Dispatcher::PollerTrim final : public Event {
 public:
  explicit PollerTrim(Dispatcher& dispatcher) : dispatcher_(dispatcher) {
    ++dispatcher_.calls_;
    PassOn(std::chrono::milliseconds(0));
  }

 private:
  static constexpr int kMostRounds = 8;

  void PassOn(std::chrono::milliseconds delay) {
    alarm_.Set(dispatcher_.events_.get(), std::chrono::system_clock::now() + delay,
               static_cast<Event*>(this));
  }

  void Happen(bool /*ok*/) override {
    Dispatcher& dispatcher = dispatcher_;
    int asked = dispatcher.poller_trims_;
    if (std::exchange(asked_, asked) != asked) {
      trimmed_.clear();
      steps_left_ = kMostRounds * dispatcher.options_.threads;
    }
    if (trimmed_.insert(std::this_thread::get_id()).second) ReturnIdleMemory();
    const bool done = std::ssize(trimmed_) == dispatcher.options_.threads || --steps_left_ <= 0;
    // Without a delay, this thread would take the event again.
    if (!done || !dispatcher.poller_trims_.compare_exchange_strong(asked, 0)) {
      return PassOn(std::chrono::milliseconds(1));
    }
    delete this;
    dispatcher.ForgetCall();
  }

  Dispatcher& dispatcher_;
  grpc::Alarm alarm_;
  int asked_ = 0;
  int64_t steps_left_ = 0;
  std::set<std::thread::id> trimmed_;
};

void Dispatcher::TrimPollers() {
  if (poller_trims_++ == 0) new PollerTrim(*this);
}

}  // namespace sparseops
