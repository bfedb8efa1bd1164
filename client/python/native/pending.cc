#include "client/python/native/pending.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <vector>

#include "absl/synchronization/mutex.h"

namespace sparseops::python {
namespace {

// Carries the tickets (the numbers that Python gave them) of finished calls to a Python thread, so
// that the client's background thread never waits for the GIL. It is thread-safe.
class ReadyTickets {
 public:
  void Add(int64_t ticket) {
    const absl::MutexLock lock(&mutex_);
    tickets_.push_back(ticket);
  }

  // Waits until there is at least one.
  absl::StatusOr<std::vector<int64_t>> Take() {
    const absl::MutexLock lock(&mutex_, absl::Condition(this, &ReadyTickets::HasTickets));
    return std::exchange(tickets_, {});
  }

 private:
  bool HasTickets() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return !tickets_.empty(); }

  absl::Mutex mutex_;
  std::vector<int64_t> tickets_ ABSL_GUARDED_BY(mutex_);
};

auto* const ready = new ReadyTickets;  // never destroyed, as both threads outlive static objects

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
