// Binds the flags of the server and of the command line to typed fields. CLI11 only splits the
// words, and the values are parsed here, because CLI11 would read 0512 as an octal number. This
// header does not include CLI11, which is slow to compile; cli11.h hands a flag over to it.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/numbers.h"
#include "kernels/base/status.h"

namespace sparseops {

// A flag such as "--dim", or a positional argument such as "NAME". Its setter refers to a field,
// which must outlive it. Flags are parsed on one thread.
struct Flag {
  // Parses one value of the flag `name`, and stores it. It is not called for an absent flag, so the
  // field then keeps its default.
  using Setter = std::function<absl::Status(std::string_view name, const std::string& text)>;
  enum class Count : uint8_t { kOptional, kRequired, kAny, kOneOrMore };

  // A switch is a flag that needs no value.
  bool is_switch() const { return name.starts_with("--") && value_name.empty(); }

  std::string name;
  Setter set;
  std::string value_name;  // what the help calls a flag's value, such as "FILE"
  std::string help;
  Count count = Count::kOptional;
};

// Returns the position of the text among the choices. The error starts with `name`.
absl::StatusOr<size_t> ParseChoice(std::string_view name, std::string_view text,
                                   const std::vector<std::string>& choices);

// The functions below make setters. A field may have any type that the value can be assigned to.
// Use a std::optional where it matters whether the flag was given.

// Stores the result of `parse(name, text, arguments...)`, which returns a StatusOr.
template <typename Parse, typename... Arguments>
Flag::Setter StoreParsed(auto& field, Parse parse, const Arguments&... arguments) {
  return [=, &field](std::string_view name, const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(field, parse(name, text, arguments...));
    return absl::OkStatus();
  };
}

template <typename T>
Flag::Setter StoreNumber(auto& field, T low = std::numeric_limits<T>::lowest(),
                         T high = std::numeric_limits<T>::max()) {
  return StoreParsed(field, ParseNumber<T>, low, high);
}

// Stores the position of the text among the choices as a T, which is usually an enum.
template <typename T>
Flag::Setter StoreChoice(auto& field, const std::vector<std::string>& choices) {
  return [=, &field](std::string_view name, const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(const size_t position, ParseChoice(name, text, choices));
    field = static_cast<T>(position);
    return absl::OkStatus();
  };
}

Flag::Setter StoreText(auto& field) {
  return [&field](std::string_view /*name*/, const std::string& text) {
    field = text;
    return absl::OkStatus();
  };
}

// Collects the values of a flag that may be repeated.
Flag::Setter AppendText(std::vector<std::string>& field);

// Turns the field on, unless the switch is given as "--name=false" or "--name=0".
Flag::Setter StoreSwitch(bool& field);

}  // namespace sparseops
