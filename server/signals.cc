#include "server/signals.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>
#include <utility>

namespace sparseops {

Signals::Signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // a write to shared memory may pass a file size limit
  thread_ = std::jthread([this, signals](const std::stop_token& done) {
    for (int signal = 0; sigwait(&signals, &signal) == 0 && !done.stop_requested();)
      OnSignal(signal);
  });
}

Signals::~Signals() {
  thread_.request_stop();
  pthread_kill(thread_.native_handle(), SIGHUP);  // wakes it from sigwait
}

void Signals::OnSignal(int signal) {
  const absl::MutexLock lock(&mutex_);
  if (signal == SIGHUP) {
    reload_ = true;
  } else if (serving_) {
    stopping_ = true;
  } else {
    spdlog::info("stopped before it was ready");
    _exit(0);
  }
}

void Signals::BeginServing() {
  const absl::MutexLock lock(&mutex_);
  serving_ = true;
}

Signals::Event Signals::Wait(std::chrono::milliseconds timeout) {
  const absl::MutexLock lock(&mutex_);
  const auto signalled = [this]()
                             ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return stopping_ || reload_; };
  mutex_.AwaitWithTimeout(absl::Condition(&signalled), absl::FromChrono(timeout));
  if (stopping_) return Event::kStop;
  return std::exchange(reload_, false) ? Event::kReload : Event::kNothing;
}

}  // namespace sparseops
