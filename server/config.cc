#include "server/config.h"

#include <toml++/toml.h>

#include <algorithm>
#include <charconv>
#include <set>

namespace sparseops {
namespace {

// Turns a value back into text, so that it goes through the same parser as a flag's value.
absl::Status AddValue(const toml::node& node, ConfigEntry& entry) {
  if (const auto* text = node.as_string()) {
    entry.values.push_back(text->get());
  } else if (const auto* number = node.as_integer()) {
    entry.values.push_back(Cat(number->get()));
  } else if (const auto* real = node.as_floating_point()) {
    char digits[32];
    entry.values.emplace_back(digits, std::to_chars(digits, std::end(digits), real->get()).ptr);
  } else if (const auto* flag = node.as_boolean()) {
    entry.values.emplace_back(flag->get() ? "true" : "false");
  } else {
    return Invalid("line ", node.source().begin.line, ": ", Quoted(entry.flag),
                   " must be a string, a number, a bool or an array of those");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<ConfigEntry>> ReadConfig(std::istream& toml) {
  toml::table table;
  try {
    table = toml::parse(std::string(std::istreambuf_iterator<char>(toml), {}));
  } catch (const toml::parse_error& error) {
    return Invalid("line ", error.source().begin.line, ": ", error.description());
  }
  std::vector<ConfigEntry> entries;
  std::set<std::string> seen;
  for (const auto& [key, node] : table) {
    ConfigEntry entry = {std::string(key.str())};
    std::ranges::replace(entry.flag, '_', '-');
    if (!seen.insert(entry.flag).second) return Invalid(Quoted(entry.flag), " is given twice");
    if (const toml::array* array = node.as_array()) {
      for (const toml::node& item : *array) RETURN_IF_ERROR(AddValue(item, entry));
    } else {
      RETURN_IF_ERROR(AddValue(node, entry));
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace sparseops
