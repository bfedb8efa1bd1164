#include "server/monitoring/probes.h"

namespace sparseops {

Probes::Check::Check(Probes& probes, Kind kind, std::function<absl::Status()> check)
    : probes_(probes), kind_(kind), check_(std::move(check)) {
  const absl::MutexLock lock(&probes_.mutex_);
  probes_.checks_.push_back(this);
}

Probes::Check::~Check() {
  const absl::MutexLock lock(&probes_.mutex_);
  probes_.checks_.remove(this);
}

absl::Status Probes::Run(Kind kind) const {
  const absl::MutexLock lock(&mutex_);
  for (const Check* check : checks_) {
    if (check->kind_ == kind || check->kind_ == Kind::kLiveness) RETURN_IF_ERROR(check->check_());
  }
  return absl::OkStatus();
}

}  // namespace sparseops
