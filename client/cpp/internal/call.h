// Carries out plans, on the calling thread or on the process's one background thread.
#pragma once

#include <functional>
#include <memory>

#include "client/cpp/internal/cluster.h"
#include "client/cpp/internal/plan.h"

namespace sparseops::client {

class Queue;

// Returns by the timeout whatever the servers do.
void RunHere(const Cluster& cluster, const ClientOptions& options, AnyPlan& plan);

struct BackgroundCall {
  std::shared_ptr<const Cluster> cluster;
  std::shared_ptr<const ClientOptions> options;
  std::shared_ptr<AnyPlan> plan;
  std::function<void()> done;  // called on the background thread
};

// Returns what cancels it, which any thread may call at any time.
std::function<void()> RunInBackground(BackgroundCall call);

// That thread also tends the connections that no call is waiting on.
void StartBackground();

// Takes over a queue, for as long as it has abandoned attempts or idle sessions.
void Retire(std::unique_ptr<Queue> queue);

}  // namespace sparseops::client
