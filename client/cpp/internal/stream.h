// Streaming calls, and their retries.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/cpp/internal/cluster.h"
#include "client/cpp/internal/retries.h"

namespace sparseops::client {

struct Attempt;
class Queue;

// A client's servers, and how it calls them.
struct Endpoint {
  std::shared_ptr<const Cluster> cluster;
  std::shared_ptr<const ClientOptions> options;
};

// The timeout applies to each message. Destroying it cancels an unfinished call. For one thread.
class MessageStream {
 public:
  MessageStream(const MessageStream&) = delete;
  ~MessageStream();

  // False if the server has ended the call; Read then says how.
  absl::StatusOr<bool> Write(const grpc::ByteBuffer& message, bool last = false);
  // After the last message, the server's error or nothing.
  absl::StatusOr<std::optional<grpc::ByteBuffer>> Read();

  // Call before the message that commits a change.
  void MayApply() { may_apply_ = true; }

 private:
  friend class Transfer;

  MessageStream(const Endpoint& endpoint, int shard, Method method);

  // Waits for the operation in progress, and returns whether it succeeded.
  absl::StatusOr<bool> Await(bool reading = false);
  // Whether to start again on another replica, as this one has been silent `since`.
  bool ShouldLeave(Clock::time_point since) const;
  // While a read is in progress; see Attempt::Nudge.
  void SendEmptyMessage();

  const std::shared_ptr<const Cluster> cluster_;
  const std::shared_ptr<const ClientOptions> options_;
  const int shard_;
  const Connection& server_;
  std::unique_ptr<Queue> queue_;
  std::unique_ptr<Attempt> attempt_;  // null once it has ended
  Failure end_;
  bool may_apply_ = false;
  bool half_closed_ = false;
  bool restartable_ = false;  // its transfer would start again without it
  bool first_try_ = false;
  Clock::time_point last_asked_;  // whether it is interrupted
};

// An import or export, which starts again from its beginning if one of its streams is lost.
class Transfer {
 public:
  explicit Transfer(std::shared_ptr<const ClientOptions> options) : options_(std::move(options)) {}

  // Calls `attempt` until it succeeds or must not be retried. No attempt starts later than the
  // timeout after the first failure. `subject` is for errors that do not come from `attempt`.
  absl::Status Run(std::string_view subject, const std::function<absl::Status()>& attempt);

  // For `attempt` to call.
  absl::StatusOr<std::shared_ptr<MessageStream>> Start(const Endpoint& endpoint, int shard,
                                                       Method method);

 private:
  absl::Status SleepUntil(Clock::time_point end) const;

  std::shared_ptr<const ClientOptions> options_;
  std::vector<std::shared_ptr<MessageStream>> streams_;  // of this attempt
  std::optional<Retries> retries_;                       // from the first failure
};

}  // namespace sparseops::client
