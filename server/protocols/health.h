#pragma once

#include <set>
#include <string>

#include "absl/synchronization/notification.h"
#include "server/monitoring/probes.h"
#include "server/transport/method.h"

namespace sparseops {

// gRPC's health protocol. gRPC's own service would start threads that poll the sockets too, and so
// add a thread hop to most calls. Thread-safe. It must outlive its methods, and `probes` must
// outlive it.
class HealthService {
 public:
  HealthService(std::set<std::string> services, const Probes& probes)
      : services_(std::move(services)), probes_(probes) {}

  void AddMethods(MethodList& list) const;

  bool serving() const { return !stopped_.HasBeenNotified() && probes_.ready(); }
  // Reports NOT_SERVING from now on, and ends all watches. Call it once.
  void StopServing() { stopped_.Notify(); }

 private:
  absl::StatusOr<Message> Check(const Message& request) const;
  absl::Status Watch(MessageStream& stream) const;
  // Whether the request names one of `services_`, or the server as a whole.
  absl::StatusOr<bool> IsKnown(const Message& request) const;

  const std::set<std::string> services_;
  const Probes& probes_;
  absl::Notification stopped_;
};

}  // namespace sparseops
