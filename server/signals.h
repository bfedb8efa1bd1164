#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace sparseops {

// Takes SIGTERM, SIGINT and SIGHUP on a thread of its own. Make it before any other thread.
// Until `BeginServing`, a request to stop ends the process at once with code 0: nothing has been
// acknowledged yet, and recovery is safe to interrupt.
class Signals {
 public:
  enum class Event : uint8_t { kNothing, kReload, kStop };

  Signals();
  ~Signals();

  void BeginServing();
  Event Wait(std::chrono::milliseconds timeout);
  bool stopping() const { return stopping_; }

 private:
  void Take(int signal);

  std::mutex mutex_;
  std::condition_variable changed_;
  bool serving_ = false;
  bool reload_ = false;
  std::atomic<bool> stopping_ = false;
  std::jthread thread_;
};

}  // namespace sparseops
