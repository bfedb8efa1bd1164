#pragma once

#include <set>
#include <string>

#include "absl/synchronization/notification.h"
#include "grpc/health/v1/health.grpc.pb.h"

namespace sparseops {

// gRPC's health protocol. gRPC's own service would start threads that poll the sockets too, and so
// add a thread hop to most calls.
class HealthService final : public grpc::health::v1::Health::Service {
 public:
  using Request = grpc::health::v1::HealthCheckRequest;
  using Response = grpc::health::v1::HealthCheckResponse;

  explicit HealthService(std::set<std::string> services) : services_(std::move(services)) {}

  // For good: it also ends the watches. Call it once.
  void StopServing() { stopped_.Notify(); }

  grpc::Status Check(grpc::ServerContext* context, const Request* request,
                     Response* response) override;
  grpc::Status Watch(grpc::ServerContext* context, const Request* request,
                     grpc::ServerWriter<Response>* writer) override;

 private:
  Response StatusOf(const std::string& service) const;

  const std::set<std::string> services_;
  absl::Notification stopped_;
};

}  // namespace sparseops
