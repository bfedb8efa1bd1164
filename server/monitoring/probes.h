#pragma once

#include <cstdint>
#include <functional>
#include <list>

#include "absl/synchronization/mutex.h"
#include "kernels/base/status.h"

namespace sparseops {

// The conditions under which the server is alive and ready. The HTTP probes, gRPC health and
// ServerReady all answer from it. Thread-safe. It must outlive its checks.
class Probes {
 public:
  enum class Kind : uint8_t {
    kLiveness,   // fails only for a fault that nothing but a restart can mend
    kReadiness,  // fails while new clients should go elsewhere
  };

  // One condition, which counts while this lives. `check` must be quick.
  class Check {
   public:
    Check(Probes& probes, Kind kind, std::function<absl::Status()> check);
    Check(const Check&) = delete;
    ~Check();

   private:
    friend class Probes;

    Probes& probes_;
    const Kind kind_;
    const std::function<absl::Status()> check_;
  };

  // Runs the checks, and returns the first failure. A server that is not alive is not ready either.
  absl::Status Run(Kind kind) const;
  bool ready() const { return Run(Kind::kReadiness).ok(); }

 private:
  mutable absl::Mutex mutex_;
  std::list<const Check*> checks_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sparseops
