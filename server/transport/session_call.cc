#include <algorithm>
#include <cmath>

#include "common/wire/envelope.h"
#include "server/transport/request_call.h"

namespace sparseops {

// A Session: each request names its method, and is admitted and counted as a call of that one.
class Dispatcher::SessionCall final : public RequestCall {
 public:
  SessionCall(Dispatcher& dispatcher, Route& route)
      : RequestCall(dispatcher, route, /*is_stream=*/true), own_route_(route) {}
  ~SessionCall() override { DropRegion(); }

 private:
  // It holds no more than any other call, until it has a region.
  absl::Status Admit() override { return charge_.GrowTo(kCallBytes); }

  void Receive() override {
    route_ = &own_route_;
    deadline_ = stream_deadline_;
    attempt_id_ = 0;
    v1::SessionRequest envelope;
    absl::Status status = Open(envelope);
    if (status.ok() && !envelope.method().empty()) return Submit();
    if (absl::IsUnauthenticated(status)) return Refuse(status);
    if (status.ok()) status = Offer();
    Record(status);
    if (!status.ok()) return Answer(Within(route_->name, status));
    v1::SessionReply reply;
    reply.mutable_offer()->set_socket(offer_->socket());
    reply.mutable_offer()->set_ticket(offer_->ticket());
    Send(Wrap(reply, {}));
  }

  // Makes `request_` the message inside.
  absl::Status Open(v1::SessionRequest& envelope) {
    ExpandIfSmall(request_);
    if (IsCompressed(request_)) {
      return Invalid("a compressed request that is damaged, or that expands to ", kMaxSmallBytes,
                     " bytes or past --max-message-size, cannot go in a session");
    }
    ASSIGN_OR_RETURN(request_, Unwrap(request_, envelope));
    if (!envelope.method().empty()) {
      const auto found = dispatcher_.session_routes_.find(envelope.method());
      if (found == dispatcher_.session_routes_.end()) {
        return absl::UnimplementedError(Cat("it carries no method ", Quoted(envelope.method())));
      }
      route_ = found->second;
    }
    RETURN_IF_ERROR(CheckWelcome());
    RETURN_IF_ERROR(SetDeadline(envelope));
    if (envelope.has_attempt() && route_->access >= Access::kWrite) {
      RETURN_IF_ERROR(ReceiveAttempt(envelope.attempt()));
    }
    if (envelope.attach()) RETURN_IF_ERROR(Attach());
    RETURN_IF_ERROR(TakeFromRegion(region_, envelope.shared(), request_));
    return CheckSize(SizeOf(request_));
  }

  absl::Status SetDeadline(const v1::SessionRequest& envelope) {
    using Seconds = std::chrono::duration<double>;
    if (!envelope.has_timeout()) return absl::OkStatus();
    if (std::isnan(envelope.timeout())) return Invalid("timeout is not a number");
    const Seconds timeout =
        std::clamp<Seconds>(Seconds(envelope.timeout()), Seconds(0), std::chrono::years(10));
    deadline_ =
        std::min(deadline_, Clock::now() + duration_cast<std::chrono::microseconds>(timeout));
    return absl::OkStatus();
  }

  absl::Status Offer() {
    if (!dispatcher_.options_.allow_shared_memory) {
      return absl::FailedPreconditionError(
          "shared memory is off; start the server with --allow-shared-memory");
    }
    if (!open_stream_) RETURN_IF_ERROR(OpenStream());
    ASSIGN_OR_RETURN(RegionOffer offer, RegionOffer::Open());
    offer_.emplace(std::move(offer));
    return absl::OkStatus();
  }

  absl::Status Attach() {
    if (!offer_) return absl::FailedPreconditionError("attach is set, but no offer is open");
    absl::StatusOr<Region> region = offer_->Accept();
    offer_.reset();
    RETURN_IF_ERROR(region.status());
    DropRegion();
    region_ = *std::move(region);
    return absl::OkStatus();
  }

  // Unmapping a large one takes too long for a network thread.
  void DropRegion() {
    if (region_.size > 0) dispatcher_.large_reads_.Schedule([old = std::exchange(region_, {})] {});
  }

  void Answer(const absl::StatusOr<grpc::ByteBuffer>& reply) override {
    v1::SessionReply envelope;
    grpc::ByteBuffer message;
    if (reply.ok()) {
      message = *reply;
      route_->metrics.Sent(SizeOf(message));
      MoveToRegion(region_, message, *envelope.mutable_shared());
    } else {
      envelope.set_code(static_cast<int32_t>(reply.status().code()));
      envelope.set_error(std::string(reply.status().message()));
      const auto pushback = PushbackMs(reply.status(), queue().wait());
      if (pushback) envelope.set_retry_pushback_ms(*pushback);
    }
    if (!std::exchange(told_time_, true) || attempt_id_ != 0) {
      *envelope.mutable_time() = dispatcher_.attempts_.Now();
    }
    Send(Wrap(envelope, message));
  }

  Route& own_route_;
  std::optional<RegionOffer> offer_;
  bool told_time_ = false;
};

void Dispatcher::AwaitSession(Route& route) { (new SessionCall(*this, route))->Await(); }

}  // namespace sparseops
