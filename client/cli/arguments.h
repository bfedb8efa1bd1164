// A parsed command line, and reading values from it.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/numbers.h"
#include "kernels/base/status.h"
#include "sparseops/attribute.h"

namespace sparseops::cli {

// The position of the text among the choices.
absl::StatusOr<size_t> ParseChoice(std::string_view name, std::string_view text,
                                   std::span<const std::string_view> choices);

// A bool, an integer or a float if the text is one, and else the text.
Attribute ParseAttribute(std::string_view text);

// Without the empty pieces.
std::vector<std::string> Split(std::string_view text, std::string_view separators);

// The text before and after the first separator; without one, all of it and nothing.
std::pair<std::string, std::optional<std::string>> Cut(std::string_view text, char separator);

// Values by the names of their parameters.
class Arguments {
 public:
  void Set(const std::string& name, std::vector<std::string> values) {
    values_[name] = std::move(values);
  }

  bool Has(const std::string& name) const { return values_.contains(name); }
  std::vector<std::string> All(const std::string& name) const;
  std::string Text(const std::string& name, const std::string& fallback = "") const;

  // Leaves `value` as it is when the parameter is absent.
  template <typename T, typename... Bounds>
  absl::Status Read(const std::string& name, T& value, Bounds... bounds) const {
    if (!Has(name)) return absl::OkStatus();
    ASSIGN_OR_RETURN(value, ParseNumber<T>(name, Text(name), bounds...));
    return absl::OkStatus();
  }
  template <typename T, typename... Bounds>
  absl::Status Read(const std::string& name, std::optional<T>& value, Bounds... bounds) const {
    return Has(name) ? Read(name, value.emplace(), bounds...) : absl::OkStatus();
  }

  // Refuses any of `names` that was given; `why` follows its name in the error.
  absl::Status Forbid(const std::vector<std::string>& names, std::string_view why) const;

 private:
  std::map<std::string, std::vector<std::string>> values_;
};

}  // namespace sparseops::cli
