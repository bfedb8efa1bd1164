#include "server/rpc/health.h"

namespace sparseops {

HealthService::Response HealthService::StatusOf(const std::string& service) const {
  Response response;
  if (!service.empty() && !services_.contains(service)) {
    response.set_status(Response::SERVICE_UNKNOWN);
  } else {
    response.set_status(stopped_.HasBeenNotified() ? Response::NOT_SERVING : Response::SERVING);
  }
  return response;
}

grpc::Status HealthService::Check(grpc::ServerContext* /*context*/, const Request* request,
                                  Response* response) {
  *response = StatusOf(request->service());
  if (response->status() == Response::SERVICE_UNKNOWN) return {grpc::NOT_FOUND, "unknown service"};
  return grpc::Status::OK;
}

grpc::Status HealthService::Watch(grpc::ServerContext* context, const Request* request,
                                  grpc::ServerWriter<Response>* writer) {
  const Response first = StatusOf(request->service());
  writer->Write(first);
  while (!stopped_.WaitForNotificationWithTimeout(absl::Seconds(1))) {
    if (context->IsCancelled()) return grpc::Status::CANCELLED;
  }
  if (first.status() == Response::SERVING) writer->Write(StatusOf(request->service()));
  return grpc::Status::OK;
}

}  // namespace sparseops
