// Makes blocking calls that let other Python threads run, and that a signal handler can interrupt.
#pragma once

#include <nanobind/nanobind.h>

#include <type_traits>

#include "client/python/native/results.h"

namespace sparseops::python {

// A thread calls these two in turn.
void ReleaseGil();
void RetakeGil();

// Runs Python's signal handlers during a Wait, and returns whether one raised an exception. It is
// meant for ClientOptions::interrupted.
bool SignalHandlerRaised();

// Makes a call without the GIL, and returns its value or raises its error.
template <typename Call>
auto Wait(Call call) {
  ReleaseGil();
  auto result = [&]() -> std::invoke_result_t<Call> {
    try {
      return call();
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError("the client is out of memory");
    }
  }();
  RetakeGil();
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  if (!result.ok()) Raise(result.status());
  return *std::move(result);
}

}  // namespace sparseops::python
