#pragma once

#include <string_view>

#include "client/cpp/internal/queue.h"
#include "common/wire/envelope.h"

namespace sparseops::client {

// A Session stream, which carries one attempt after another.
class Session final : public Attempt {
 public:
  // The caller opens `stream`. `place` is held for as long as this lives.
  Session(bool shared_memory, std::shared_ptr<const void> place);

  // `method` outlives the attempt. `guard` is null unless it is a change.
  void Start(std::string_view method, const grpc::ByteBuffer& request, Timeout time_left,
             ChangeGuard* guard);

  bool Advance(bool ok) override;
  void Nudge() override;
  bool Reusable(Clock::time_point now) const override;

 private:
  enum class State : uint8_t { kAsking, kAttaching, kCalling, kFinishing, kBroken };

  // The size of the region to ask for, or 0 if the present one will do.
  int64_t RegionWanted() const;
  void Send(State state);
  // These return whether the attempt is over.
  bool TakeOffer(const v1::SessionReply& envelope);
  bool TakeReply(const v1::SessionReply& envelope);
  bool Fail(const absl::Status& error);

  const std::shared_ptr<const void> place_;
  const Clock::time_point expiry_;
  const bool shares_;
  Region region_;
  int64_t largest_message_ = 0;

  State state_ = State::kCalling;
  int pending_ = 0;  // operations
  int failed_ = 0;
  bool answered_ = false;  // ever
  bool half_closed_ = false;
  std::string_view method_;
  grpc::ByteBuffer request_;
  std::optional<Clock::time_point> deadline_;
  v1::ChangeAttempt attempt_;
};

}  // namespace sparseops::client
