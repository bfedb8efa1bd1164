#include "server/net/acceptor.h"

#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>

namespace sparseops {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPauseAfterError(20);
constexpr std::chrono::seconds kWarningPeriod(10);

rlimit OpenFileLimit() {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit;
}

absl::Status CannotAccept(std::string_view cause) {
  return absl::UnavailableError(Cat("cannot accept connections: ", cause));
}

}  // namespace

void RaiseOpenFileLimit() {
  rlimit limit = OpenFileLimit();
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

Acceptor::Acceptor(std::vector<std::unique_ptr<Listener>> listeners, Limits limits,
                   std::function<void(int, int)> take)
    : listeners_(std::move(listeners)),
      limits_(limits),
      take_(std::move(take)),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

Acceptor::~Acceptor() {
  thread_.request_stop();
  for (const auto& listener : listeners_) listener->Shutdown();
}

void Acceptor::Run(const std::stop_token& stop) {
  std::vector<pollfd> waits;
  for (const auto& listener : listeners_) listener->AddTo(waits);
  Clock::time_point next_warning;
  while (!stop.stop_requested()) {
    poll(waits.data(), waits.size(), /*timeout=*/1000);
    int error = 0;
    absl::Status refusal;
    for (const pollfd& wait : waits) {
      if (wait.revents == 0 || stop.stop_requested()) continue;
      const int socket = accept4(wait.fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
      if (socket < 0) {
        if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR) error = errno;
      } else if (const absl::Status capacity = CheckCapacityFor(socket); capacity.ok()) {
        take_(wait.fd, socket);
      } else {
        const Descriptor refused(socket);  // closes it
        refusal = capacity;
      }
    }
    if (stop.stop_requested()) return;
    error_ = error;
    if (error != 0) {  // the connection is still pending, so without a pause this would spin
      refusal = CannotAccept(std::strerror(error));
      std::this_thread::sleep_for(kPauseAfterError);
    }
    if (!refusal.ok() && Clock::now() >= next_warning) {
      spdlog::warn("{}", Cat(refusal.message()));
      next_warning = Clock::now() + kWarningPeriod;
    }
  }
}

// A new descriptor always gets the lowest free number. So connections that are kept below a number
// leave all the higher ones to others, and nobody has to count them.
absl::Status Acceptor::CheckCapacityFor(int descriptor) const {
  const auto files = static_cast<int64_t>(std::min<rlim_t>(OpenFileLimit().rlim_cur, INT32_MAX));
  if (descriptor >= files - std::min(limits_.reserved_descriptors, files / 2)) {
    return CannotAccept(Cat("they have their share of the limit of ", files, " open files"));
  }
  if (descriptor >= limits_.connections) {
    return CannotAccept(Cat("about ", limits_.connections, " are open, and each takes memory",
                            " (--memory-limit)"));
  }
  return absl::OkStatus();
}

absl::Status Acceptor::CheckAccepting() const {
  if (const int error = error_) return CannotAccept(std::strerror(error));
  const Descriptor next(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  return next.get() < 0 ? CannotAccept(std::strerror(errno)) : CheckCapacityFor(next.get());
}

}  // namespace sparseops
