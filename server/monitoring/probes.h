#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <mutex>

#include "kernels/base/status.h"

namespace sparseops {

// What the HTTP probes, gRPC health and ServerReady all answer from. Thread-safe.
class Probes {
 public:
  enum class Kind : uint8_t {
    kLiveness,   // it fails only for what a restart mends, and nothing else does
    kReadiness,  // it fails while new clients should go elsewhere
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

  // The first failure. A server that is not alive is not ready either.
  absl::Status Ask(Kind kind) const;
  bool ready() const { return Ask(Kind::kReadiness).ok(); }

 private:
  mutable std::mutex mutex_;
  std::list<const Check*> checks_;
};

}  // namespace sparseops
