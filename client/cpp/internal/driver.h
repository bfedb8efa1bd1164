// Carries out plans, either on the calling thread or on the process's one background thread. All of
// it is thread-safe.
#pragma once

#include <functional>
#include <memory>

#include "client/cpp/internal/cluster.h"
#include "client/cpp/internal/plan.h"

namespace sparseops::client {

class Queue;

// Returns once the plan has its result, which is by the timeout whatever the servers do.
void RunOnThisThread(const Cluster& cluster, const ClientOptions& options, AnyPlan& plan);

struct BackgroundCall {
  std::shared_ptr<const Cluster> cluster;
  std::shared_ptr<const ClientOptions> options;
  std::shared_ptr<AnyPlan> plan;
  std::function<void()> done;  // is called on the background thread
};

// Returns a function that cancels the call. Any thread may call that at any time.
std::function<void()> RunInBackground(BackgroundCall call);

// Starts the background thread, which also does the I/O of connections that no call is waiting on.
// It runs until the process ends.
void StartBackground();

// Takes over a queue, and keeps it for as long as it has abandoned attempts or idle sessions.
void ReleaseQueue(std::unique_ptr<Queue> queue);

}  // namespace sparseops::client
