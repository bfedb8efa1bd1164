#include "server/protocols/health.h"

#include <optional>
#include <utility>

#include "common/wire/codec.h"
#include "grpc/health/v1/health.pb.h"

namespace sparseops {
namespace {

using Response = grpc::health::v1::HealthCheckResponse;

constexpr absl::Duration kWatchPeriod = absl::Seconds(1);

Response::ServingStatus StatusOf(bool serving) {
  return serving ? Response::SERVING : Response::NOT_SERVING;
}

grpc::ByteBuffer Answer(Response::ServingStatus status) {
  Response response;
  response.set_status(status);
  return Encode(response);
}

}  // namespace

absl::StatusOr<bool> HealthService::IsKnown(const grpc::ByteBuffer& request) const {
  grpc::health::v1::HealthCheckRequest wire;
  RETURN_IF_ERROR(Decode(request, wire).status());
  return wire.service().empty() || services_.contains(wire.service());
}

Method HealthService::Check() const {
  return {"/grpc.health.v1.Health/Check", "health", Access::kAnyone,
          [this](Engine&, grpc::ByteBuffer& request) -> absl::StatusOr<grpc::ByteBuffer> {
            ASSIGN_OR_RETURN(const bool known, IsKnown(request));
            if (!known) return absl::NotFoundError("unknown service");
            return Answer(StatusOf(serving()));
          }};
}

StreamMethod HealthService::Watch() const {
  return {"/grpc.health.v1.Health/Watch", "health_watch", Access::kAnyone,
          [this](Engine&, ByteStream& stream) -> absl::Status {
            grpc::ByteBuffer request;
            if (!stream.Read(request)) return absl::CancelledError("there was no request");
            ASSIGN_OR_RETURN(const bool known, IsKnown(request));
            std::optional<Response::ServingStatus> sent;
            for (bool last = false;; last = stopped_.WaitForNotificationWithTimeout(kWatchPeriod)) {
              if (stream.IsOver()) return absl::CancelledError("the client has gone");
              const Response::ServingStatus status =
                  known ? StatusOf(serving()) : Response::SERVICE_UNKNOWN;
              if (std::exchange(sent, status) != status) stream.Write(Answer(status));
              if (last) return absl::OkStatus();
            }
          }};
}

}  // namespace sparseops
