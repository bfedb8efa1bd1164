// The streaming calls, which are imports and exports, and their retries.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/cpp/internal/cluster.h"
#include "client/cpp/internal/retries.h"
#include "common/wire/codec.h"

namespace sparseops::client {

struct Attempt;
class Queue;

// A client's servers, and the options that it calls them with.
struct Endpoint {
  std::shared_ptr<const Cluster> cluster;
  std::shared_ptr<const ClientOptions> options;
};

// A streaming call to one server, whose methods block. The client's timeout applies to each
// message. It is for one thread at a time, and destroying it cancels an unfinished call.
class MessageStream {
 public:
  MessageStream(const MessageStream&) = delete;
  ~MessageStream();

  // Returns false if the server has ended the call. Read then says how it ended.
  absl::StatusOr<bool> Write(const grpc::ByteBuffer& message, bool last = false);
  // Returns the next message. After the last one, it returns the server's error or nothing.
  absl::StatusOr<std::optional<Message>> Read();

  // Call this before writing the message that commits a change.
  void MarkCommitting() { committing_ = true; }

 private:
  friend class Transfer;

  MessageStream(const Endpoint& endpoint, int shard, Rpc rpc);

  // Waits for the operation in progress, and returns whether it succeeded.
  absl::StatusOr<bool> Await(bool reading = false);
  // Whether to start again on another replica, because this one has been silent `since`.
  bool ShouldSwitchReplica(Clock::time_point since) const;
  // Is for a read that is late. Attempt::OnLate explains why.
  void SendEmptyMessage();

  const std::shared_ptr<const Cluster> cluster_;
  const std::shared_ptr<const ClientOptions> options_;
  const int shard_;
  const Connection& server_;
  std::unique_ptr<Queue> queue_;
  std::unique_ptr<Attempt> attempt_;  // null once the call has ended
  Outcome outcome_;
  bool committing_ = false;
  bool half_closed_ = false;
  bool restartable_ = false;  // its transfer would start again if it failed
  bool first_attempt_ = false;
  Clock::time_point last_interrupt_check_;
};

// An import or an export, which starts again from its beginning if one of its streams is lost. It
// is for one thread.
class Transfer {
 public:
  explicit Transfer(std::shared_ptr<const ClientOptions> options) : options_(std::move(options)) {}

  // Calls `attempt` until it succeeds, or fails in a way that is not retryable. No attempt starts
  // later than one timeout after the first failure. `subject` goes before the errors that do not
  // come from `attempt`.
  absl::Status Run(std::string_view subject, const std::function<absl::Status()>& attempt);

  // Starts one of the streams of the current attempt. The stream may outlive the transfer.
  absl::StatusOr<std::shared_ptr<MessageStream>> Start(const Endpoint& endpoint, int shard,
                                                       Rpc rpc);

 private:
  absl::Status SleepUntil(Clock::time_point end) const;

  std::shared_ptr<const ClientOptions> options_;
  std::vector<std::shared_ptr<MessageStream>> streams_;  // of the current attempt
  std::optional<Retries> retries_;                       // set at the first failure
};

}  // namespace sparseops::client
