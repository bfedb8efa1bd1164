#include "client/python/native/pending.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <condition_variable>
#include <mutex>
#include <vector>

namespace sparseops::python {
namespace {

// Carries the tickets of ready calls to a Python thread, so that the client's background thread
// never waits for the GIL.
class ReadyTickets {
 public:
  void Add(int64_t ticket) {
    const std::lock_guard lock(mutex_);
    tickets_.push_back(ticket);
    added_.notify_one();
  }

  absl::StatusOr<std::vector<int64_t>> Take() {
    std::unique_lock lock(mutex_);
    added_.wait(lock, [this] { return !tickets_.empty(); });
    return std::exchange(tickets_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable added_;
  std::vector<int64_t> tickets_;
};

auto* const ready = new ReadyTickets;  // both threads outlive static objects

void Announce(const Pending& pending, int64_t ticket) {
  pending.on_ready([ticket] { ready->Add(ticket); });
}

}  // namespace

void DefPending(nb::module_& module) {
  nb::class_<Pending>(module, "Pending")
      .def_ro("request_id", &Pending::request_id)
      .def("announce", Announce)
      .def("cancel", [](const Pending& pending) { pending.cancel(); })
      .def("result", [](const Pending& pending) { return pending.result(); });
  module.def("wait_for_tickets", [] { return Wait([] { return ready->Take(); }); });
}

}  // namespace sparseops::python
