#include "client/cpp/internal/session.h"

#include <algorithm>
#include <climits>

#include "client/cpp/internal/connection.h"
#include "common/wire/convert.h"

namespace sparseops::client {
namespace {

// A stream stays with one server. Sessions are short-lived so that proxies can still spread the
// calls, and --max-connection-age can still move them. One with a region costs more to replace.
constexpr std::chrono::seconds kLifetime(1);
constexpr std::chrono::seconds kSharingLifetime(10);

constexpr int64_t kRegionStep = 1 << 20;

absl::Status StatusOf(const v1::SessionReply& envelope) {
  return {static_cast<absl::StatusCode>(envelope.code()), envelope.error()};
}

absl::Status BadReplyError(const absl::Status& status) {
  return absl::InternalError(Cat("the server's reply: ", status.message()));
}

}  // namespace

Session::Session(bool shared_memory, std::shared_ptr<const void> token)
    : token_(std::move(token)),
      expiry_(Clock::now() + (shared_memory ? kSharingLifetime : kLifetime)),
      shared_memory_(shared_memory) {
  in_session = true;
  context.set_initial_metadata_corked(true);  // the metadata is sent with the first request
}

void Session::Start(Rpc rpc, const Message& request, Timeout time_left, ChangeGuard& guard) {
  pushback.reset();
  server_time.reset();
  rpc_ = rpc;
  request_ = request;
  deadline_ = time_left ? std::optional(Later(Clock::now(), time_left)) : std::nullopt;
  change_attempt_.Clear();
  change = IsChange(rpc) ? std::optional(guard.Begin(deadline_, change_attempt_)) : std::nullopt;
  largest_message_ = std::max(largest_message_, request.size());
  Send(RegionWanted() > 0 ? State::kAskingForOffer : State::kCalling);
}

int64_t Session::RegionWanted() const {
  const int64_t size = (largest_message_ + largest_message_ / 4 + kRegionStep) / kRegionStep;
  // A plan may still hold the last reply, whose tensors are in the region.
  const bool usable = largest_message_ < region_.size && region_.data.use_count() == 1;
  return shared_memory_ && !usable ? std::min(size * kRegionStep, kMaxRegionBytes) : 0;
}

void Session::Send(State state) {
  state_ = state;
  v1::SessionRequest envelope;
  Message message;
  if (state != State::kAskingForOffer) {
    envelope.set_method(std::string(ProtoNameOf(rpc_)));
    if (deadline_) envelope.set_timeout(Seconds(*deadline_ - Clock::now()).count());
    if (change) *envelope.mutable_attempt() = std::move(change_attempt_);
    envelope.set_attach(state == State::kAttaching);
    message = std::move(request_);
    MoveToRegion(region_, message, *envelope.mutable_shared());
  }
  pending_operations_ = 2;
  stream->Write(Wrap(envelope, message.encoded), this);
  stream->Read(&reply.encoded, this);
}

bool Session::OnOperationDone(bool ok) {
  failed_operations_ += ok ? 0 : 1;
  if (--pending_operations_ > 0) return false;
  if (abandoned) return true;
  if (state_ == State::kFinishing) return true;
  if (failed_operations_ > 0) {
    // If the write failed as well as the read, the stream had ended before the request.
    session_failure = failed_operations_ == 2 && ever_answered_ && !half_closed_
                          ? SessionFailure::kAlreadyClosed
                      : state_ == State::kAskingForOffer ? SessionFailure::kRefused
                                                         : SessionFailure::kInterrupted;
    state_ = State::kFinishing;
    pending_operations_ = 1;
    stream->Finish(&status, this);
    return false;
  }
  ever_answered_ = true;
  v1::SessionReply envelope;
  absl::StatusOr<grpc::ByteBuffer> message = Unwrap(reply.encoded, envelope, INT_MAX);
  if (!message.ok()) return Break(BadReplyError(message.status()));
  reply.encoded.Swap(&*message);
  if (envelope.has_time()) server_time = envelope.time();
  return state_ == State::kAskingForOffer ? OnOffer(envelope) : OnReply(envelope);
}

void Session::OnLate() {
  const bool only_reading =
      pending_operations_ == 1 && failed_operations_ == 0 && !reply.encoded.Valid();
  const bool has_request = state_ == State::kAttaching || state_ == State::kCalling;
  if (!only_reading || !has_request || half_closed_) return;
  half_closed_ = true;
  ++pending_operations_;
  stream->WritesDone(this);
}

bool Session::OnOffer(const v1::SessionReply& envelope) {
  absl::StatusOr<Region> region =
      envelope.code() != 0
          ? StatusOf(envelope)
          : ShareRegion(RegionWanted(), envelope.offer().socket(), envelope.offer().ticket());
  if (!region.ok()) return Break(region.status());
  region_ = *std::move(region);
  Send(State::kAttaching);
  return false;
}

bool Session::OnReply(const v1::SessionReply& envelope) {
  if (envelope.has_retry_pushback_ms()) {
    pushback = std::chrono::milliseconds(envelope.retry_pushback_ms());
  }
  // A server that is stopping says UNAVAILABLE, and the retry should be free to reach another one.
  // After an error in attaching, the client cannot know which region the server has.
  if (envelope.code() == grpc::UNAVAILABLE ||
      (envelope.code() != 0 && state_ == State::kAttaching)) {
    return Break(StatusOf(envelope));
  }
  const absl::Status taken = TakeFromRegion(region_, envelope.shared(), reply);
  if (!taken.ok()) return Break(BadReplyError(taken));
  largest_message_ = std::max(largest_message_, reply.size());
  status = ToWire(StatusOf(envelope));
  return true;
}

bool Session::Break(const absl::Status& error) {
  // If there is no memory for a region, a plain call can still carry the request.
  if (absl::IsResourceExhausted(error) && !pushback) session_failure = SessionFailure::kRefused;
  state_ = State::kBroken;
  status = ToWire(error);
  return true;
}

bool Session::Reusable(Clock::time_point now) const {
  // Once a server has begun to stop, the channel is no longer connected. An open stream would hold
  // that server up.
  const std::shared_ptr<const Connection> connection = server.lock();
  return state_ < State::kFinishing && !half_closed_ && largest_message_ < kMaxRegionBytes &&
         now < expiry_ && connection != nullptr && connection->Connected();
}

}  // namespace sparseops::client
