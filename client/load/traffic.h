#pragma once

#include <memory>
#include <vector>

#include "client/load/keys.h"
#include "client/load/step.h"
#include "client/load/workload.h"
#include "sparseops/client.h"

namespace sparseops::load {

// Turns a workload into calls. The workload must outlive it, and it its callers.
class Traffic {
 public:
  Traffic(const Workload& workload, uint64_t seed);

  // Each caller draws other keys, and fresh ones for every call.
  std::unique_ptr<Caller> NewCaller(client::Client client);

 private:
  class TableCaller;

  const Workload& workload_;
  Random random_;
  std::vector<client::Feature> features_;
  std::vector<KeySampler> samplers_;
  std::optional<Tensor> lengths_;
  Tensor grad_;
};

}  // namespace sparseops::load
