#include "client/cli/terminal.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "client/cli/text.h"

namespace sparseops::cli {
namespace {

std::atomic<int> caught_signal = 0;

absl::Status FileError(std::string_view verb, std::string_view name) {
  return absl::FailedPreconditionError(Cat("cannot ", verb, " ", name, ": ", std::strerror(errno)));
}

bool Put(std::FILE* file, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), file) == text.size() && std::fflush(file) == 0;
}

}  // namespace

void CatchSignals() {
  struct sigaction action = {};  // without SA_RESTART, so that a wait for input ends too
  action.sa_handler = [](int signal) { caught_signal = signal; };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited = {};
    sigaction(signal, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);  // as under nohup
  }
  std::signal(SIGPIPE, SIG_IGN);
}

int CaughtSignal() { return caught_signal; }

absl::Status Print(std::string_view text) {
  if (Put(stdout, text)) return absl::OkStatus();
  if (errno == EPIPE) caught_signal = SIGPIPE;
  return FileError("write", "the output");
}

absl::Status PrintJson(const Json& json) { return Print(json.text() + "\n"); }

absl::Status Print(const Arguments& arguments, std::string_view text, const Json& json) {
  return arguments.Has("--json") ? PrintJson(json) : Print(text);
}

void Complain(std::string_view message) {
  Put(stderr, Cat("sparseops: ", Printable(message), "\n"));
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  constexpr size_t kMaxBytes = 256 << 20;
  const int file = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY);
  if (file < 0) return FileError("read", Quoted(path));
  std::string text;
  char block[1 << 16];
  ssize_t count = 0;
  while (text.size() <= kMaxBytes && (count = read(file, block, sizeof(block))) > 0) {
    text.append(block, count);
  }
  const absl::Status status = count < 0 ? FileError("read", Quoted(path)) : absl::OkStatus();
  close(file);
  RETURN_IF_ERROR(status);
  if (count > 0) return Invalid(Quoted(path), " is longer than ", FormatBytes(kMaxBytes));
  return text;
}

absl::Status WriteFile(const std::string& path, std::string_view text) {
  std::FILE* file = std::fopen(path.c_str(), "w");
  if (file == nullptr) return FileError("write", Quoted(path));
  const bool written = Put(file, text);
  return std::fclose(file) == 0 && written ? absl::OkStatus() : FileError("write", Quoted(path));
}

absl::Status CheckWritable(const std::string& path) {
  const bool existed = access(path.c_str(), F_OK) == 0;
  const int file = open(path.c_str(), existed ? O_WRONLY : O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (file < 0) return FileError("write", Quoted(path));
  close(file);
  if (!existed) unlink(path.c_str());
  return absl::OkStatus();
}

ProgressBar::~ProgressBar() {
  if (percent_ >= 0) Put(stderr, "\r\x1b[K");
}

void ProgressBar::Show(double share, std::string_view detail) {
  constexpr int kWidth = 25;
  const int percent = std::clamp(static_cast<int>(100 * share), 0, 100);
  if (percent == percent_ || isatty(STDERR_FILENO) == 0) return;
  percent_ = percent;
  const int filled = percent * kWidth / 100;
  Put(stderr, Cat("\r", label_, " [", std::string(filled, '#'), std::string(kWidth - filled, '.'),
                  "] ", percent, "%", detail, "\x1b[K"));
}

client::Progress ProgressBar::OfBytes() {
  return [this](int64_t done, int64_t total) {
    Show(total == 0 ? 1 : static_cast<double>(done) / total, Cat(" of ", FormatBytes(total)));
  };
}

}  // namespace sparseops::cli
