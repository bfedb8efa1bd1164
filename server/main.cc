#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>

#include "server/flags.h"
#include "server/rpc/load.h"

namespace sparseops {
namespace {

absl::Status Serve(const Flags& flags) {
  RETURN_IF_ERROR(flags.server.Check());

  // Blocked before any thread starts, so that only sigwait below receives them.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);

  spdlog::info("{} threads, memory limit {} MiB", flags.engine.threads,
               flags.engine.memory_limit >> 20);
  ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine, Engine::Open(flags.engine));
  RETURN_IF_ERROR(LoadTables(*engine, flags.load));
  ASSIGN_OR_RETURN(std::unique_ptr<Server> server,
                   Server::Start(*engine, flags.server, [] { kill(getpid(), SIGTERM); }));
  for (const std::string& address : server->addresses()) spdlog::info("listening on {}", address);

  for (int signal = 0; sigwait(&signals, &signal) == 0 && signal == SIGHUP;) {
    if (const absl::Status status = LoadTables(*engine, flags.load); status.ok()) {
      spdlog::info("reloaded");
    } else {
      spdlog::error("reload failed, so the old tables stay: {}", std::string(status.message()));
    }
  }
  spdlog::info("stopping");
  server.reset();
  return engine->Close();
}

}  // namespace
}  // namespace sparseops

int main(int argc, char** argv) {
  // Debian builds Abseil with its debugging aid on, which slows every lock, gRPC's too.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  spdlog::set_default_logger(spdlog::stderr_color_mt("sparseops"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%e%z %^%l%$ %v");

  const auto flags = sparseops::ParseFlags(argc, argv);
  if (const int* exit_code = std::get_if<int>(&flags)) return *exit_code;
  const absl::Status status = sparseops::Serve(*std::get_if<sparseops::Flags>(&flags));
  if (status.ok()) return 0;
  spdlog::error("{}", std::string(status.message()));
  return 1;
}
