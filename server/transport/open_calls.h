// Keeps a client that has stopped sending or reading from holding the server's memory.
#pragma once

#include <grpcpp/server_context.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <list>
#include <mutex>
#include <unordered_map>

namespace sparseops {

// The calls that have been accepted, by connection. Thread-safe.
class OpenCalls {
  struct Connection {
    int64_t calls = 0;
    std::atomic<int64_t> unsent_bytes = 0;
  };

 public:
  using Clock = std::chrono::steady_clock;

  // One call. It must not outlive `context`.
  class Entry {
   public:
    Entry(OpenCalls& calls, grpc::ServerContext& context);
    Entry(const Entry&) = delete;
    ~Entry();

    // The call waits for its client, with `unsent_bytes` of a reply. It is cancelled at `deadline`.
    void BeginWaiting(Clock::time_point deadline, int64_t unsent_bytes = 0);
    void EndWaiting() { BeginWaiting(Clock::time_point::max()); }

    // Of all the calls on its connection.
    int64_t unsent_bytes() const { return connection_->unsent_bytes; }

   private:
    friend class OpenCalls;

    OpenCalls& calls_;
    grpc::ServerContext& context_;
    const uint64_t connection_id_;
    Connection* connection_;
    std::list<Entry*>::iterator place_;
    std::atomic<Clock::time_point> deadline_ = Clock::time_point::max();
    int64_t own_bytes_ = 0;
  };

  void CancelOverdue(Clock::time_point now);

 private:
  std::mutex mutex_;
  std::list<Entry*> entries_;
  std::unordered_map<uint64_t, Connection> connections_;
};

}  // namespace sparseops
