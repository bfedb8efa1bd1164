#include "client/cli/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>

#include "client/cli/files.h"
#include "client/cli/text.h"

namespace sparseops::cli {
namespace {

std::atomic<int> caught_signal = 0;

}  // namespace

void CatchSignals() {
  struct sigaction action = {};  // without SA_RESTART, so that a wait for input ends too
  action.sa_handler = [](int signal) { caught_signal = signal; };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited = {};
    sigaction(signal, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
  std::signal(SIGPIPE, SIG_IGN);
}

int CaughtSignal() { return caught_signal; }

absl::Status Print(std::string_view text) {
  if (WriteAndFlush(stdout, text)) return absl::OkStatus();
  if (errno == EPIPE) caught_signal = SIGPIPE;
  return FileError("write", "the output");
}

absl::Status Print(const GlobalFlags& global, std::string_view text, const Json& json) {
  return global.json ? Print(json.text() + "\n") : Print(text);
}

void PrintError(std::string_view message) {
  WriteAndFlush(stderr, Cat("sparseops: ", Printable(message), "\n"));
}

ProgressBar::~ProgressBar() {
  if (percent_ >= 0) WriteAndFlush(stderr, "\r\x1b[K");
}

void ProgressBar::Show(double share, std::string_view detail) {
  constexpr int kWidth = 25;
  const int percent = std::clamp(static_cast<int>(100 * share), 0, 100);
  if (percent == percent_ || isatty(STDERR_FILENO) == 0) return;
  percent_ = percent;
  const int filled = percent * kWidth / 100;
  WriteAndFlush(stderr,
                Cat("\r", label_, " [", std::string(filled, '#'), std::string(kWidth - filled, '.'),
                    "] ", percent, "%", detail, "\x1b[K"));
}

client::Progress ProgressBar::BytesCallback() {
  return [this](int64_t done, int64_t total) {
    Show(total == 0 ? 1 : static_cast<double>(done) / total, Cat(" of ", FormatBytes(total)));
  };
}

}  // namespace sparseops::cli
