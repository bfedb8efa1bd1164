// What a command shows, and the signals that interrupt it.
#pragma once

#include <string>
#include <string_view>

#include "client/cli/arguments.h"
#include "client/cli/json.h"
#include "sparseops/types.h"

namespace sparseops::cli {

// From here on SIGINT, SIGTERM and SIGHUP only set a flag, so that a command can clean up.
void CatchSignals();
int CaughtSignal();  // 0 until one comes
inline bool Interrupted() { return CaughtSignal() != 0; }

absl::Status Print(std::string_view text);
absl::Status PrintJson(const Json& json);
// Whichever of the two --json asks for.
absl::Status Print(const Arguments& arguments, std::string_view text, const Json& json);

// One line on stderr.
void Complain(std::string_view message);

// A line on stderr, if that is a terminal. It is erased when destroyed.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label) : label_(std::move(label)) {}
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar();

  void Show(double share, std::string_view detail = "");
  // For a transfer that ends before the bar does.
  client::Progress OfBytes();

 private:
  std::string label_;
  int percent_ = -1;
};

}  // namespace sparseops::cli
