#include <algorithm>
#include <cmath>

#include "common/wire/envelope.h"
#include "server/transport/compression.h"
#include "server/transport/request_call.h"

namespace sparseops {
namespace {

// A call of Session, which saves a client the cost of a gRPC call for each request. Each request's
// envelope names a method, and the request is accepted and counted as a call of that method. An
// envelope that names none asks for an offer to share memory.
class SessionCall final : public RequestCall {
 public:
  SessionCall(CallResources& resources, Route& route)
      : RequestCall(resources, route, /*is_stream=*/true), own_route_(route) {}
  ~SessionCall() override { DropRegion(); }

 private:
  // A session costs no more than any other call, so it counts as a stream only once it asks for a
  // region.
  absl::Status Open() override { return charge_.GrowTo(kCallBytes); }

  void Receive() override {
    route_ = &own_route_;
    context_.deadline = call_deadline_;
    attempt_id_ = 0;
    v1::SessionRequest envelope;
    absl::Status status = OpenEnvelope(envelope);
    if (status.ok() && !envelope.method().empty()) return Submit();
    if (absl::IsUnauthenticated(status)) return Refuse(status);
    if (status.ok()) status = OpenOffer();
    CountOutcome(status);
    if (!status.ok()) return Answer(Within(route_->name, status));
    v1::SessionReply reply;
    reply.mutable_offer()->set_socket(offer_->socket());
    reply.mutable_offer()->set_ticket(offer_->ticket());
    Send(Wrap(reply, {}));
  }

  // Applies what the envelope says, and leaves the method's own request in `request_`.
  absl::Status OpenEnvelope(v1::SessionRequest& envelope) {
    DecompressIfSmall(request_);
    if (IsCompressed(request_.encoded)) {
      return Invalid("a compressed request that is damaged, or that expands to ", kMaxSmallBytes,
                     " bytes or past --max-message-size, cannot go in a session");
    }
    ASSIGN_OR_RETURN(request_.encoded, Unwrap(request_.encoded, envelope));
    if (!envelope.method().empty()) {
      const auto found = resources_.session_routes.find(envelope.method());
      if (found == resources_.session_routes.end()) {
        return absl::UnimplementedError(Cat("it carries no method ", Quoted(envelope.method())));
      }
      route_ = found->second;
    }
    RETURN_IF_ERROR(CheckMayRun());
    RETURN_IF_ERROR(SetDeadline(envelope));
    if (envelope.has_attempt() && route_->access >= Access::kWrite) {
      RETURN_IF_ERROR(ReceiveAttempt(envelope.attempt()));
    }
    if (envelope.attach()) RETURN_IF_ERROR(AttachRegion());
    RETURN_IF_ERROR(TakeFromRegion(context_.region, envelope.shared(), request_));
    return CheckSize(request_.size());
  }

  absl::Status SetDeadline(const v1::SessionRequest& envelope) {
    using Seconds = std::chrono::duration<double>;
    if (!envelope.has_timeout()) return absl::OkStatus();
    if (std::isnan(envelope.timeout())) return Invalid("timeout is not a number");
    const Seconds timeout =
        std::clamp<Seconds>(Seconds(envelope.timeout()), Seconds(0), std::chrono::years(10));
    context_.deadline = std::min(context_.deadline,
                                 Clock::now() + duration_cast<std::chrono::microseconds>(timeout));
    return absl::OkStatus();
  }

  absl::Status OpenOffer() {
    if (!resources_.options.allow_shared_memory) {
      return absl::FailedPreconditionError(
          "shared memory is off; start the server with --allow-shared-memory");
    }
    if (!open_stream_) RETURN_IF_ERROR(OpenStream());
    ASSIGN_OR_RETURN(RegionOffer offer, RegionOffer::Open());
    offer_.emplace(std::move(offer));
    return absl::OkStatus();
  }

  absl::Status AttachRegion() {
    if (!offer_) return absl::FailedPreconditionError("attach is set, but no offer is open");
    absl::StatusOr<Region> region = offer_->Accept();
    offer_.reset();
    RETURN_IF_ERROR(region.status());
    DropRegion();
    context_.region = *std::move(region);
    return absl::OkStatus();
  }

  // Unmapping a large region takes too long for a poller, so a lane's thread does it.
  void DropRegion() {
    if (context_.region.size > 0)
      resources_.large_reads.Schedule([old = std::exchange(context_.region, {})] {});
  }

  void Answer(absl::StatusOr<Message> reply) override {
    v1::SessionReply envelope;
    grpc::ByteBuffer message;
    if (reply.ok()) {
      route_->metrics.sent->Increment(reply->size());
      MoveToRegion(context_.region, *reply, *envelope.mutable_shared());
      message.Swap(&reply->encoded);
    } else {
      envelope.set_code(static_cast<int32_t>(reply.status().code()));
      envelope.set_error(std::string(reply.status().message()));
      const auto pushback = PushbackMs(reply.status(), queue().wait());
      if (pushback) envelope.set_retry_pushback_ms(*pushback);
    }
    if (!std::exchange(sent_time_, true) || attempt_id_ != 0) {
      *envelope.mutable_time() = resources_.attempts.Now();
    }
    Send(Wrap(envelope, message));
  }

  Route& own_route_;
  std::optional<RegionOffer> offer_;
  bool sent_time_ = false;
};

}  // namespace

Call* NewSessionCall(CallResources& resources, Route& route) {
  return new SessionCall(resources, route);
}

}  // namespace sparseops
