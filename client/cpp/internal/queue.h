// An attempt is one sending of one request to one server. It comes back on a queue when it is done.
#pragma once

#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/byte_buffer.h>

#include <memory>
#include <utility>
#include <vector>

#include "client/cpp/internal/change_guard.h"
#include "client/cpp/internal/retries.h"
#include "common/wire/codec.h"

namespace sparseops::client {

class Connection;

// Returns the gRPC deadline that is `wait` from now.
gpr_timespec DeadlineAfter(Seconds wait);

// How a session failed to carry an attempt.
enum class SessionFailure : uint8_t {
  kNone,
  kAlreadyClosed,  // the stream had ended before the request could be sent
  kRefused,        // the request was not run, and may succeed as a plain call
  kInterrupted,    // the stream ended after the request was sent, so it may have been run
};

// Everything that gRPC refers to during an attempt. It belongs to the thread that waits on its
// queue, and must live until it has come back there.
struct Attempt {
  virtual ~Attempt() = default;

  // Is called when one of its gRPC operations ends. Returns whether the attempt has now come back.
  virtual bool OnOperationDone(bool ok) {
    succeeded = ok;
    return !std::exchange(has_second_operation, false);
  }

  // Is called while the reply is late. Traefik passes on the end of a stream only after the client
  // has sent more or has half-closed it, so a client that only waited would never learn that the
  // server has gone.
  virtual void OnLate() {}

  // Whether it can carry another request, now that it has come back.
  virtual bool Reusable(Clock::time_point /*now*/) const { return false; }

  Clock::time_point start = Clock::now();
  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>> stream;
  Message reply;
  grpc::Status status;
  std::optional<SentChange> change;
  bool succeeded = false;             // whether its last operation did
  bool has_second_operation = false;  // two operations are in progress at once
  bool abandoned = false;
  void* owner = nullptr;  // for the use of whoever waits on the queue

  // Only a session sets the rest. A plain call gets the last two as metadata.
  bool in_session = false;
  SessionFailure session_failure = SessionFailure::kNone;
  std::weak_ptr<const Connection> server;
  std::optional<Seconds> pushback;
  std::optional<v1::ServerTime> server_time;
};

// A gRPC completion queue, with the attempts that are bound to it but belong to no call. Waiting on
// any queue does the I/O of all connections. It is for one thread at a time, and must not be
// destroyed until it is Drained.
class Queue {
 public:
  // Returns the next attempt that comes back, or null if none does in time.
  Attempt* Next(Seconds wait);
  // The same without sleeping, for as long as SpinUntil allows.
  Attempt* Poll(Clock::time_point end);

  // Cancels an attempt, and keeps it until it comes back. That can take for ever, since gRPC first
  // finishes writing its bytes, which a stalled server does not read.
  void Abandon(std::unique_ptr<Attempt> attempt);
  // Whether all abandoned attempts have come back. No other attempt may be in flight.
  bool Drained();

  // A session is bound to its queue, so this is where an idle one waits for its next request.
  void KeepIfReusable(std::unique_ptr<Attempt> attempt);
  // Returns an idle session to `server`, or null if there is none.
  std::unique_ptr<Attempt> Reuse(const Connection& server);
  // Closes the idle sessions that can no longer be used, and returns whether any is left.
  bool CloseStale();

  grpc::CompletionQueue* get() { return &queue_; }

 private:
  grpc::CompletionQueue queue_;
  int64_t abandoned_ = 0;
  std::vector<std::unique_ptr<Attempt>> idle_;  // the most recently used is last
};

}  // namespace sparseops::client
