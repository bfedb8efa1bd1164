// Where single attempts at calls come back.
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

namespace sparseops::client {

class Connection;

// As a deadline of gRPC.
gpr_timespec After(Seconds wait);

// How a session failed the attempt that it carried.
enum class Mishap : uint8_t {
  kNone,
  kStale,    // it had ended before the request could leave
  kRefused,  // the request was not run, and may fare better as a plain call
  kCut,      // the request may have been run
};

// All that gRPC refers to until an attempt is over.
struct Attempt {
  virtual ~Attempt() = default;

  // One of its operations has ended. Returns whether that was the last.
  virtual bool Advance(bool ok) {
    succeeded = ok;
    return !std::exchange(overlapping, false);
  }
  // The reply is late. Traefik passes on the end of a stream only once the client has sent more or
  // has half-closed it, so a client that only waited would never hear that the server has gone.
  virtual void Nudge() {}
  // Whether it can carry another call once it is back.
  virtual bool Reusable(Clock::time_point /*now*/) const { return false; }

  Clock::time_point start = Clock::now();
  grpc::ClientContext context;
  grpc::ByteBuffer reply;
  grpc::Status status;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>> stream;
  std::optional<Seconds> pushback;  // if it did not come as metadata
  bool succeeded = false;           // its last operation
  bool overlapping = false;         // two operations are in progress
  bool abandoned = false;
  bool in_session = false;
  std::optional<SentChange> change;
  std::optional<v1::ServerTime> server_time;  // if it did not come as metadata
  Mishap mishap = Mishap::kNone;
  std::weak_ptr<const Connection> server;  // of one that may be reused
  void* owner = nullptr;                   // for whoever waits on the queue
};

// Attempts come back here when they are done. Waiting on any queue does the I/O of all connections.
// For one thread at a time.
class Queue {
 public:
  // Null if none comes back in time.
  Attempt* Next(Seconds wait);
  // The same without sleeping, as far as SpinUntil allows.
  Attempt* Poll(Clock::time_point end);

  // gRPC finishes a cancelled attempt only once its bytes are written, which a stalled server puts
  // off without end. So it is kept here until it comes back, and the queue must live that long.
  void Abandon(std::unique_ptr<Attempt> attempt);
  // Whether all of those have, on a queue that has no others.
  bool Drained();

  // A stream is bound to its queue, so this is where one waits for its next call.
  void KeepIfReusable(std::unique_ptr<Attempt> attempt);
  std::unique_ptr<Attempt> Reuse(const Connection& server);  // null if there is none
  // Returns whether any is left.
  bool CloseStale();

  grpc::CompletionQueue* get() { return &queue_; }

 private:
  grpc::CompletionQueue queue_;
  int64_t abandoned_ = 0;
  std::vector<std::unique_ptr<Attempt>> idle_;  // the latest last
};

}  // namespace sparseops::client
