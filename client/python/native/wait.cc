#include "client/python/native/wait.h"

#include <unistd.h>

namespace sparseops::python {
namespace {

// Of the thread's call in progress.
thread_local PyThreadState* waiting_thread = nullptr;

}  // namespace

void ReleaseGil() { waiting_thread = PyEval_SaveThread(); }

void RetakeGil() {
  try {
    PyEval_RestoreThread(waiting_thread);
  } catch (...) {
    // Python is exiting and unwinds its daemon threads, which would abort in C++ frames.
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
