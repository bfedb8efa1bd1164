// Hands flags over to CLI11. Its header is very slow to compile, so each program includes this file
// only once.
#pragma once

#include <CLI/CLI.hpp>

#include "common/flags/flag.h"

namespace sparseops {

// Adds a flag whose setter runs during `app.parse`. The first value that a setter refuses is
// reported in `value_error`, which must outlive the parse. It is not thrown, so that --help and
// CLI11's own errors come first.
inline CLI::Option* AddFlag(CLI::App& app, const Flag& flag, absl::Status& value_error) {
  using enum Flag::Count;
  CLI::Option* option = flag.is_switch() ? app.add_flag(flag.name) : app.add_option(flag.name);
  option->description(flag.help)->type_name(flag.value_name);
  option->required(flag.count == kRequired || flag.count == kOneOrMore);
  if (flag.count == kAny || flag.count == kOneOrMore) {
    option->take_all();
    if (option->get_positional()) option->expected(1, -1)->allow_extra_args();
  }
  return option->each([flag, &value_error](const std::string& text) {
    value_error.Update(flag.set(flag.name, text));
  });
}

}  // namespace sparseops
