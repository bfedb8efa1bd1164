// Prints a command's results, errors and progress, and catches the signals that interrupt it.
#pragma once

#include <string>
#include <string_view>

#include "client/cli/global_flags.h"
#include "client/cli/json.h"
#include "sparseops/types.h"

namespace sparseops::cli {

// Makes SIGINT, SIGTERM and SIGHUP only set a flag, so that a command can clean up before it ends.
// A signal that the process was started to ignore, as under nohup, stays ignored.
void CatchSignals();
// Returns the last signal that was caught, or 0. Any thread may call it.
int CaughtSignal();
inline bool Interrupted() { return CaughtSignal() != 0; }

// Writes to standard output. If its reader has gone, that counts as a caught SIGPIPE.
absl::Status Print(std::string_view text);
// Prints the JSON under --json, and the text otherwise.
absl::Status Print(const GlobalFlags& global, std::string_view text, const Json& json);

// Writes one line to standard error, after the program's name.
void PrintError(std::string_view message);

// Draws a progress bar on standard error if that is a terminal, and erases it when destroyed. It is
// not thread-safe.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label) : label_(std::move(label)) {}
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar();

  // `share` is how much is done, from 0 to 1.
  void Show(double share, std::string_view detail = "");
  // Returns a callback that shows a transfer's bytes. The bar must outlive the transfer.
  client::Progress BytesCallback();

 private:
  std::string label_;
  int percent_ = -1;  // what was last drawn; -1 before that
};

}  // namespace sparseops::cli
