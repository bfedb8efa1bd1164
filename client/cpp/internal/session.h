#pragma once

#include "client/cpp/internal/queue.h"
#include "common/wire/envelope.h"
#include "common/wire/methods.h"

namespace sparseops::client {

// A stream of the method Session, which carries one attempt after another. A small call costs less
// this way than as a gRPC call of its own, and a large one can pass its tensors in shared memory.
// Between two attempts it waits in its Queue, and like that it is for one thread at a time.
class Session final : public Attempt {
 public:
  // The caller opens `stream`. The session holds `token` for as long as it lives.
  Session(bool shared_memory, std::shared_ptr<const void> token);

  // Starts the next attempt.
  void Start(Rpc rpc, const Message& request, Timeout time_left, ChangeGuard& guard);

  bool OnOperationDone(bool ok) override;
  void OnLate() override;
  bool Reusable(Clock::time_point now) const override;

 private:
  enum class State : uint8_t {
    kAskingForOffer,  // it has asked the server where to send a new shared region
    kAttaching,       // it has sent a request together with a new region
    kCalling,         // it has sent a request, or is idle
    kFinishing,       // the stream has ended, and it has asked gRPC for the status
    kBroken,          // the stream is open, but must not be used again
  };

  // Returns the size of the region to ask for, or 0 if the current one will do.
  int64_t RegionWanted() const;
  void Send(State state);
  // These return whether the attempt has come back.
  bool OnOffer(const v1::SessionReply& envelope);
  bool OnReply(const v1::SessionReply& envelope);
  bool Break(const absl::Status& error);

  const std::shared_ptr<const void> token_;
  const Clock::time_point expiry_;
  const bool shared_memory_;
  Region region_;
  int64_t largest_message_ = 0;

  State state_ = State::kCalling;
  int pending_operations_ = 0;
  int failed_operations_ = 0;
  bool ever_answered_ = false;
  bool half_closed_ = false;

  // The current attempt, until it has been sent.
  Rpc rpc_ = Rpc::kLookup;
  Message request_;
  std::optional<Clock::time_point> deadline_;
  v1::ChangeAttempt change_attempt_;
};

}  // namespace sparseops::client
