#include "server/config.h"

#include <toml++/toml.h>

#include <algorithm>
#include <charconv>

namespace sparseops {
namespace {

// Turns a value back into text, so that it goes through the same parser as a flag's value.
absl::StatusOr<std::string> ToText(const std::string& flag, const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* number = node.as_integer()) return Cat(number->get());
  if (const auto* boolean = node.as_boolean()) return boolean->get() ? "true" : "false";
  if (const auto* real = node.as_floating_point()) {
    char digits[32];
    return std::string(digits, std::to_chars(digits, std::end(digits), real->get()).ptr);
  }
  return Invalid("line ", node.source().begin.line, ": ", Quoted(flag),
                 " must be a string, a number, a bool or an array of those");
}

}  // namespace

absl::StatusOr<Config> ReadConfig(std::istream& toml) {
  toml::table table;
  try {
    table = toml::parse(std::string(std::istreambuf_iterator<char>(toml), {}));
  } catch (const toml::parse_error& error) {
    return Invalid("line ", error.source().begin.line, ": ", error.description());
  }
  Config config;
  for (const auto& [key, node] : table) {
    std::string flag(key.str());
    std::ranges::replace(flag, '_', '-');
    if (config.contains(flag)) return Invalid(Quoted(flag), " is given twice");
    std::vector<std::string>& values = config[flag];
    if (const toml::array* array = node.as_array()) {
      for (const toml::node& item : *array) {
        ASSIGN_OR_RETURN(values.emplace_back(), ToText(flag, item));
      }
    } else {
      ASSIGN_OR_RETURN(values.emplace_back(), ToText(flag, node));
    }
  }
  return config;
}

}  // namespace sparseops
