#include "client/cli/arguments.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "client/cli/text.h"

namespace sparseops::cli {

absl::StatusOr<size_t> ParseChoice(std::string_view name, std::string_view text,
                                   std::span<const std::string_view> choices) {
  const auto choice = std::ranges::find(choices, text);
  if (choice != choices.end()) return choice - choices.begin();
  return Invalid(name, " = ", Quoted(text), " is not one of ",
                 Join({choices.begin(), choices.end()}));
}

Attribute ParseAttribute(std::string_view text) {
  if (text == "true" || text == "false") return text == "true";
  if (const auto integer = ToNumber<int64_t>(text)) return *integer;
  if (const auto number = ToNumber<double>(text)) return *number;
  return std::string(text);
}

std::vector<std::string> Split(std::string_view text, std::string_view separators) {
  return absl::StrSplit(std::string(text), absl::ByAnyChar(std::string(separators)),
                        absl::SkipEmpty());
}

std::pair<std::string, std::optional<std::string>> Cut(std::string_view text, char separator) {
  const size_t at = text.find(separator);
  if (at == text.npos) return {std::string(text), std::nullopt};
  return {std::string(text.substr(0, at)), std::string(text.substr(at + 1))};
}

std::vector<std::string> Arguments::All(const std::string& name) const {
  return Has(name) ? values_.at(name) : std::vector<std::string>();
}

std::string Arguments::Text(const std::string& name, const std::string& fallback) const {
  return Has(name) ? values_.at(name).back() : fallback;
}

absl::Status Arguments::Forbid(const std::vector<std::string>& names, std::string_view why) const {
  for (const std::string& name : names) {
    if (Has(name)) return Invalid(name, " ", why);
  }
  return absl::OkStatus();
}

}  // namespace sparseops::cli
