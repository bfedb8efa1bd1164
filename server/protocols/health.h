#pragma once

#include <set>
#include <string>

#include "absl/synchronization/notification.h"
#include "server/monitoring/probes.h"
#include "server/transport/method.h"

namespace sparseops {

// gRPC's health protocol. gRPC's own service would start threads that poll the sockets too, and so
// add a thread hop to most calls. It must outlive its methods.
class HealthService {
 public:
  HealthService(std::set<std::string> services, const Probes& probes)
      : services_(std::move(services)), probes_(probes) {}

  Method Check() const;
  StreamMethod Watch() const;

  bool serving() const { return !stopped_.HasBeenNotified() && probes_.ready(); }
  // For good: it also ends the watches. Call it once.
  void StopServing() { stopped_.Notify(); }

 private:
  absl::StatusOr<bool> IsKnown(const grpc::ByteBuffer& request) const;

  const std::set<std::string> services_;
  const Probes& probes_;
  absl::Notification stopped_;
};

}  // namespace sparseops
