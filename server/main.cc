#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>

#include "server/engine_metrics.h"
#include "server/flags.h"
#include "server/monitoring/http.h"
#include "server/net/acceptor.h"
#include "server/preload.h"
#include "server/signals.h"

namespace sparseops {
namespace {

int ExitCode(const absl::Status& status) {
  if (status.ok()) return 0;
  spdlog::error("{}", Cat(status.message()));
  return 1;
}

// Starts the HTTP server for metrics and probes. Returns null without --metrics-listen.
absl::StatusOr<std::unique_ptr<HttpServer>> ServeHttp(const std::string& text,
                                                      const Metrics& metrics,
                                                      const Probes& probes) {
  if (text.empty()) return nullptr;
  const std::string flag = "--metrics-listen";
  ASSIGN_OR_RETURN(const ListenAddress address, ListenAddress::Parse(flag, text));
  if (address.host().empty()) return Invalid(flag, " ", Quoted(text), " is not HOST:PORT");
  ASSIGN_OR_RETURN(auto listener, Within(Cat(flag, " ", Quoted(text)), Listener::Open(address)));
  spdlog::info("metrics on {}", listener->address());
  return std::make_unique<HttpServer>(std::move(listener), metrics, probes);
}

// The liveness probe. A full disk or full memory does not fail it, since a restart would free
// neither, and the server must stay up so that a table can be dropped.
absl::Status CheckAlive(const Engine& engine) {
  if (engine.storage_stats().log_broken) {
    return absl::UnavailableError("the log has failed, so changes are refused until a restart");
  }
  return engine.Health();
}

// Logs a failure to reload `what`, and returns whether it succeeded.
bool Reloaded(const char* what, const absl::Status& status) {
  if (!status.ok()) {
    spdlog::error("reload failed, so the old {} stay: {}", what, Cat(status.message()));
  }
  return status.ok();
}

void RunUntilStopped(Signals& signals, Credentials& credentials,
                     absl::FunctionRef<absl::Status()> preload_tables) {
  absl::Status last_renewal;
  while (true) {
    const Signals::Event event = signals.Wait(std::chrono::seconds(1));
    if (event == Signals::Event::kStop) return;
    // Tools that renew certificates send no signal, so the files are read again every second.
    const absl::Status renewal = credentials.ReloadCertificates();
    const bool changed = std::exchange(last_renewal, renewal) != renewal;
    if (event == Signals::Event::kReload) {
      const bool certificates = Reloaded("certificates", renewal);
      const bool tokens = Reloaded("tokens", credentials.ReloadTokens());
      if (Reloaded("tables", preload_tables()) && certificates && tokens) spdlog::info("reloaded");
    } else if (changed) {
      Reloaded("certificates", renewal);
    }
  }
}

absl::Status Serve(const Flags& flags) {
  RETURN_IF_ERROR(flags.server.Check());
  RaiseOpenFileLimit();
  Signals signals;
  ASSIGN_OR_RETURN(const auto credentials, Credentials::Open(flags.server.security));

  Metrics metrics;
  std::atomic<bool> listening = false;
  Probes probes;
  const Probes::Check serving(probes, Probes::Kind::kReadiness, [&] {
    if (!listening) return absl::UnavailableError("the server is starting");
    return signals.stopping() ? absl::UnavailableError("the server is stopping") : absl::OkStatus();
  });
  const Metrics::Source process_report(metrics, [&](MetricWriter& out) {
    out.Gauge("ready", "1 while calls are served", probes.ready() ? 1 : 0);
    ReportProcess(out);
  });
  ASSIGN_OR_RETURN(const auto http, ServeHttp(flags.metrics_listen, metrics, probes));

  spdlog::info("{} threads, memory limit {} MiB, of which tables may take {} MiB",
               flags.engine.threads, flags.server.memory_limit >> 20,
               flags.engine.memory_limit >> 20);
  for (const std::string& name : flags.unknown_variables) {
    spdlog::info("the variable {} is not one of the server's", Quoted(name));
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine, Engine::Open(flags.engine));
  const Metrics::Source engine_report(metrics,
                                      [&](MetricWriter& out) { ReportEngine(*engine, out); });
  const Probes::Check alive(probes, Probes::Kind::kLiveness, [&] { return CheckAlive(*engine); });
  const auto preload_tables = [&] {
    return PreloadTables(*engine, flags.preload, [&] { return signals.stopping(); });
  };
  RETURN_IF_ERROR(preload_tables());

  signals.BeginServing();
  ASSIGN_OR_RETURN(
      const std::unique_ptr<Server> server,
      Server::Start({*engine, *credentials, metrics, probes, [] { kill(getpid(), SIGTERM); }},
                    flags.server));
  listening = true;
  for (const std::string& address : server->addresses()) spdlog::info("listening on {}", address);

  RunUntilStopped(signals, *credentials, preload_tables);
  spdlog::info("stopping");
  const bool closed = server->Stop();
  absl::Status status = engine->Close();
  if (!closed) _exit(ExitCode(status));  // the server's destructor would wait for a client
  return status;
}

}  // namespace
}  // namespace sparseops

int main(int argc, char** argv) {
  // Debian builds Abseil with deadlock detection on, which slows every lock, gRPC's too.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);

  const auto parsed = sparseops::ParseFlags(argc, argv);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
  const sparseops::Flags& flags = *std::get_if<sparseops::Flags>(&parsed);
  sparseops::SetUpLog(flags.log_format);
  return sparseops::ExitCode(sparseops::Serve(flags));
}
