// ProgressOnTerminal.
#include <unistd.h>

#include <cstdio>
#include <memory>
#include <utility>

#include "sparseops/client.h"

namespace sparseops::client {
namespace {

// The line on stderr. It is redrawn only when its percentage changes.
class ProgressLine {
 public:
  explicit ProgressLine(std::string label) : label_(std::move(label)) {}
  ProgressLine(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (percent_ >= 0) std::fputs("\r\x1b[K", stderr);
  }

  void Show(int64_t done, int64_t total) {
    const int percent = total == 0 ? 100 : static_cast<int>(100 * done / total);
    if (std::exchange(percent_, percent) == percent) return;
    std::fprintf(stderr, "\r%s: %d%% of %.1f MiB", label_.c_str(), percent,
                 static_cast<double>(total) / (1 << 20));
  }

 private:
  std::string label_;
  int percent_ = -1;
};

}  // namespace

Progress ProgressOnTerminal(const std::string& label) {
  if (isatty(STDERR_FILENO) == 0) return nullptr;
  return [line = std::make_shared<ProgressLine>(label)](int64_t done, int64_t total) {
    line->Show(done, total);
  };
}

}  // namespace sparseops::client
