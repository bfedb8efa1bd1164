// Keeps a client that has stopped sending or reading from holding the server's memory.
#pragma once

#include <grpcpp/server_context.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <list>
#include <unordered_map>

#include "absl/synchronization/mutex.h"

namespace sparseops {

// The calls that have a client. It cancels those that wait for their client past their deadline,
// and adds up the unread replies of each connection. Thread-safe. It must outlive its entries.
class OpenCalls {
  struct Connection {
    int64_t calls = 0;
    std::atomic<int64_t> unsent_bytes = 0;
  };

 public:
  using Clock = std::chrono::steady_clock;

  // Registers one call for as long as it lives. It must not outlive `context`.
  class Entry {
   public:
    Entry(OpenCalls& calls, grpc::ServerContext& context);
    Entry(const Entry&) = delete;
    ~Entry();

    // Says that the call now waits for its client to send, or to read `unsent_bytes` of a reply. It
    // is cancelled if it still waits shortly after `deadline`.
    void BeginWaiting(Clock::time_point deadline, int64_t unsent_bytes = 0);
    void EndWaiting() { BeginWaiting(Clock::time_point::max()); }

    // The total for all calls on this call's connection.
    int64_t unsent_bytes() const { return connection_->unsent_bytes; }

   private:
    friend class OpenCalls;

    OpenCalls& calls_;
    grpc::ServerContext& context_;
    const uint64_t connection_id_;
    Connection* connection_;
    std::list<Entry*>::iterator position_;
    std::atomic<Clock::time_point> deadline_ = Clock::time_point::max();
    int64_t own_bytes_ = 0;  // this call's part of the connection's unsent bytes
  };

  void CancelOverdue(Clock::time_point now);

 private:
  absl::Mutex mutex_;
  std::list<Entry*> entries_ ABSL_GUARDED_BY(mutex_);
  std::unordered_map<uint64_t, Connection> connections_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sparseops
