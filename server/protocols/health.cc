#include "server/protocols/health.h"

#include <optional>
#include <utility>

#include "grpc/health/v1/health.pb.h"

namespace sparseops {
namespace {

using HealthResponse = grpc::health::v1::HealthCheckResponse;

constexpr absl::Duration kWatchPeriod = absl::Seconds(1);

HealthResponse::ServingStatus StatusOf(bool serving) {
  return serving ? HealthResponse::SERVING : HealthResponse::NOT_SERVING;
}

Message StatusMessage(HealthResponse::ServingStatus status) {
  HealthResponse response;
  response.set_status(status);
  return Message(response);
}

}  // namespace

absl::StatusOr<bool> HealthService::IsKnown(const Message& request) const {
  grpc::health::v1::HealthCheckRequest wire;
  RETURN_IF_ERROR(Decode(request, wire).status());
  return wire.service().empty() || services_.contains(wire.service());
}

absl::StatusOr<Message> HealthService::Check(const Message& request) const {
  ASSIGN_OR_RETURN(const bool known, IsKnown(request));
  if (!known) return absl::NotFoundError("unknown service");
  return StatusMessage(StatusOf(serving()));
}

absl::Status HealthService::Watch(MessageStream& stream) const {
  Message request;
  if (!stream.Read(request)) return absl::CancelledError("there was no request");
  ASSIGN_OR_RETURN(const bool known, IsKnown(request));
  std::optional<HealthResponse::ServingStatus> sent;
  for (bool last = false;; last = stopped_.WaitForNotificationWithTimeout(kWatchPeriod)) {
    if (stream.IsOver()) return absl::CancelledError("the client has gone");
    const HealthResponse::ServingStatus status =
        known ? StatusOf(serving()) : HealthResponse::SERVICE_UNKNOWN;
    if (std::exchange(sent, status) != status) stream.Write(StatusMessage(status));
    if (last) return absl::OkStatus();
  }
}

void HealthService::AddMethods(MethodList& list) const {
  list.methods.push_back({"/grpc.health.v1.Health/Check", "health", Access::kAnyone,
                          [this](const CallContext&, Message& request) { return Check(request); }});
  list.stream_methods.push_back(
      {"/grpc.health.v1.Health/Watch", "health_watch", Access::kAnyone,
       [this](const CallContext&, MessageStream& stream) { return Watch(stream); }});
}

}  // namespace sparseops
