#pragma once

#include <memory>
#include <vector>

#include "client/load/keys.h"
#include "client/load/step.h"
#include "client/load/workload.h"
#include "sparseops/client.h"

namespace sparseops::load {

// Makes the callers that send a workload, and holds the read-only data that they share. NewCaller
// is not thread-safe. The workload must outlive this object, which must outlive its callers.
class Traffic {
 public:
  Traffic(const Workload& workload, uint64_t seed);

  // Each caller has its own random sequence, and draws new keys for every call.
  std::unique_ptr<Caller> NewCaller(client::Client client);

 private:
  class TableCaller;

  const Workload& workload_;
  Random random_;
  std::vector<client::Feature> features_;
  std::vector<KeySampler> samplers_;  // one for each table
  std::optional<Tensor> lengths_;
  Tensor grad_;  // every update sends this gradient
};

}  // namespace sparseops::load
