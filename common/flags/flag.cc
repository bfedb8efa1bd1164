#include "common/flags/flag.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace sparseops {

absl::StatusOr<size_t> ParseChoice(std::string_view name, std::string_view text,
                                   const std::vector<std::string>& choices) {
  const auto choice = std::ranges::find(choices, text);
  if (choice != choices.end()) return choice - choices.begin();
  return Invalid(name, " = ", Quoted(text), " is not one of ", absl::StrJoin(choices, ", "));
}

Flag::Setter AppendText(std::vector<std::string>& field) {
  return [&field](std::string_view /*name*/, const std::string& text) {
    field.push_back(text);
    return absl::OkStatus();
  };
}

Flag::Setter StoreSwitch(bool& field) {
  return [&field](std::string_view name, const std::string& text) {
    field = text == "true" || text == "1";
    return ParseChoice(name, text, {"false", "true", "0", "1"}).status();
  };
}

}  // namespace sparseops
