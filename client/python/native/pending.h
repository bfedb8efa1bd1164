// Passes a call's result to Python: at once from a Client, or later from an AsyncClient.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <string>

#include "client/cpp/internal/process.h"
#include "client/python/native/wait.h"
#include "sparseops/client.h"

namespace sparseops::python {

// A call that runs in the background. sparseops/_futures.py keeps it alive until it is ready, and
// uses it only with the GIL.
struct Pending {
  std::string request_id;
  std::function<void()> cancel;
  std::function<void(std::function<void()>)> on_ready;
  std::function<nb::object()> result;  // returns the value, or raises the error
};

void DefPending(nb::module_& module);

// Makes the call, and returns what `convert` makes of its value.
template <typename Call, typename Convert>
nb::object Deliver(const client::Client& /*client*/, Call call, Convert convert) {
  return convert(Wait(call));
}

// Starts the call, and returns its Pending.
template <typename Call, typename Convert>
nb::object Deliver(const client::AsyncClient& /*client*/, Call call, Convert convert) {
  if (const absl::Status status = client::CheckNotForked(); !status.ok()) Raise(status);
  const auto future = Wait([&] { return absl::StatusOr<decltype(call())>(call()); });
  const auto on_ready = [future](const std::function<void()>& callback) {
    future.OnReady([callback](const auto& /*result*/) { callback(); });
  };
  const auto result = [future, convert] {
    const auto value = future.Get();
    if (!value.ok()) Raise(value.status());
    return convert(*value);
  };
  return nb::cast(Pending{future.request_id(), [future] { future.Cancel(); }, on_ready, result});
}

}  // namespace sparseops::python
