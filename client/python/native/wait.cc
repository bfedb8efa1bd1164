#include "client/python/native/wait.h"

#include <unistd.h>

namespace sparseops::python {
namespace {

// The Python state of this thread, while it has released the GIL.
thread_local PyThreadState* waiting_thread = nullptr;

}  // namespace

void ReleaseGil() { waiting_thread = PyEval_SaveThread(); }

void RetakeGil() {
  try {
    PyEval_RestoreThread(waiting_thread);
  } catch (...) {
    // Python is exiting, and ends this daemon thread by unwinding it. That would abort the process
    // in our C++ frames, so the thread stops here instead.
    while (true) pause();
  }
}

bool SignalHandlerRaised() {
  RetakeGil();
  const bool raised = PyErr_CheckSignals() != 0;
  ReleaseGil();
  return raised;
}

}  // namespace sparseops::python
