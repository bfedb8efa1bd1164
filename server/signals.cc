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
    for (int signal = 0; sigwait(&signals, &signal) == 0 && !done.stop_requested();) Take(signal);
  });
}

Signals::~Signals() {
  thread_.request_stop();
  pthread_kill(thread_.native_handle(), SIGHUP);
}

void Signals::Take(int signal) {
  const std::lock_guard lock(mutex_);
  if (signal == SIGHUP) {
    reload_ = true;
  } else if (serving_) {
    stopping_ = true;
  } else {
    spdlog::info("stopped before it was ready");
    _exit(0);
  }
  changed_.notify_one();
}

void Signals::BeginServing() {
  const std::lock_guard lock(mutex_);
  serving_ = true;
}

Signals::Event Signals::Wait(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, timeout, [this] { return stopping_ || reload_; });
  if (stopping_) return Event::kStop;
  return std::exchange(reload_, false) ? Event::kReload : Event::kNothing;
}

}  // namespace sparseops
