#include "client/cpp/internal/session.h"

#include <algorithm>
#include <climits>

#include "client/cpp/internal/connection.h"
#include "common/wire/convert.h"

namespace sparseops::client {
namespace {

// A stream stays with one server, so it is short-lived: proxies then still spread the calls, and
// --max-connection-age still moves them. A region costs more to replace.
constexpr std::chrono::seconds kLifetime(1);
constexpr std::chrono::seconds kSharingLifetime(10);

constexpr int64_t kRegionStep = 1 << 20;

absl::Status StatusOf(const v1::SessionReply& envelope) {
  return {static_cast<absl::StatusCode>(envelope.code()), envelope.error()};
}

absl::Status ServersFault(const absl::Status& status) {
  return absl::InternalError(Cat("the server's reply: ", status.message()));
}

}  // namespace

Session::Session(bool shared_memory, std::shared_ptr<const void> place)
    : place_(std::move(place)),
      expiry_(Clock::now() + (shared_memory ? kSharingLifetime : kLifetime)),
      shares_(shared_memory) {
  context.set_initial_metadata_corked(true);  // it leaves with the first request
}

void Session::Start(std::string_view method, const grpc::ByteBuffer& request, Timeout time_left,
                    ChangeGuard* guard) {
  pushback.reset();
  server_time.reset();
  method_ = method;
  request_ = request;
  deadline_ = time_left ? std::optional(Later(Clock::now(), time_left)) : std::nullopt;
  attempt_.Clear();
  change = guard != nullptr ? std::optional(guard->Begin(deadline_, attempt_)) : std::nullopt;
  largest_message_ = std::max<int64_t>(largest_message_, request.Length());
  Send(RegionWanted() > 0 ? State::kAsking : State::kCalling);
}

int64_t Session::RegionWanted() const {
  const int64_t size = (largest_message_ + largest_message_ / 4 + kRegionStep) / kRegionStep;
  // A plan may have kept the last reply.
  const bool usable = largest_message_ < region_.size && region_.data.use_count() == 1;
  return shares_ && !usable ? std::min(size * kRegionStep, kMaxRegionBytes) : 0;
}

void Session::Send(State state) {
  state_ = state;
  v1::SessionRequest envelope;
  grpc::ByteBuffer message;
  if (state != State::kAsking) {
    envelope.set_method(std::string(method_));
    if (deadline_) envelope.set_timeout(Seconds(*deadline_ - Clock::now()).count());
    if (change) *envelope.mutable_attempt() = std::move(attempt_);
    envelope.set_attach(state == State::kAttaching);
    message.Swap(&request_);
    MoveToRegion(region_, message, *envelope.mutable_shared());
  }
  pending_ = 2;
  stream->Write(Wrap(envelope, message), this);
  stream->Read(&reply, this);
}

bool Session::Advance(bool ok) {
  failed_ += ok ? 0 : 1;
  if (--pending_ > 0) return false;
  if (abandoned) return true;
  if (state_ == State::kFinishing) return true;
  if (failed_ > 0) {
    // If the write failed too, the stream had ended first.
    mishap = failed_ == 2 && answered_ && !half_closed_ ? Mishap::kStale
             : state_ == State::kAsking                 ? Mishap::kRefused
                                                        : Mishap::kCut;
    state_ = State::kFinishing;
    pending_ = 1;
    stream->Finish(&status, this);
    return false;
  }
  answered_ = true;
  v1::SessionReply envelope;
  absl::StatusOr<grpc::ByteBuffer> message = Unwrap(reply, envelope, INT_MAX);
  if (!message.ok()) return Fail(ServersFault(message.status()));
  reply.Swap(&*message);
  if (envelope.has_time()) server_time = envelope.time();
  return state_ == State::kAsking ? TakeOffer(envelope) : TakeReply(envelope);
}

void Session::Nudge() {
  const bool only_reading = pending_ == 1 && failed_ == 0 && !reply.Valid();
  if (!only_reading || half_closed_ || state_ == State::kAsking || state_ >= State::kFinishing)
    return;
  half_closed_ = true;
  ++pending_;
  stream->WritesDone(this);
}

bool Session::TakeOffer(const v1::SessionReply& envelope) {
  absl::StatusOr<Region> region =
      envelope.code() != 0
          ? StatusOf(envelope)
          : ShareRegion(RegionWanted(), envelope.offer().socket(), envelope.offer().ticket());
  if (!region.ok()) return Fail(region.status());
  region_ = *std::move(region);
  Send(State::kAttaching);
  return false;
}

bool Session::TakeReply(const v1::SessionReply& envelope) {
  if (envelope.has_retry_pushback_ms()) {
    pushback = std::chrono::milliseconds(envelope.retry_pushback_ms());
  }
  // After an error in attaching, it is not known which region the server has. And a retry should be
  // free to reach another server than one that is stopping.
  if (envelope.code() == grpc::UNAVAILABLE ||
      (envelope.code() != 0 && state_ == State::kAttaching)) {
    return Fail(StatusOf(envelope));
  }
  const absl::Status taken = TakeFromRegion(region_, envelope.shared(), reply);
  if (!taken.ok()) return Fail(ServersFault(taken));
  largest_message_ = std::max<int64_t>(largest_message_, reply.Length());
  status = ToWire(StatusOf(envelope));
  return true;
}

bool Session::Fail(const absl::Status& error) {
  // What there is no region for, the socket can carry.
  if (absl::IsResourceExhausted(error) && !pushback) mishap = Mishap::kRefused;
  state_ = State::kBroken;
  status = ToWire(error);
  return true;
}

bool Session::Reusable(Clock::time_point now) const {
  // A stream would outlive the server's goodbye, and hold up its stop.
  const std::shared_ptr<const Connection> connection = server.lock();
  return state_ < State::kFinishing && !half_closed_ && largest_message_ < kMaxRegionBytes &&
         now < expiry_ && connection != nullptr && connection->Connected();
}

}  // namespace sparseops::client
