// The flags for a table's settings that several commands share.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/flags/flag.h"
#include "sparseops/types.h"

namespace sparseops::cli {

// Parses text such as "uniform:low=-1,high=1". The error starts with `flag`.
absl::StatusOr<client::Initializer> ParseInitializer(std::string_view flag, std::string_view text);
absl::StatusOr<int64_t> ParsePaddingKey(std::string_view flag, std::string_view text);

// Stores `none` for the text "none", and passes any other text on to `set`.
Flag::Setter AllowNone(auto& field, auto none, const Flag::Setter& set) {
  return [=, &field](std::string_view name, const std::string& text) {
    if (text != "none") return set(name, text);
    field = none;
    return absl::OkStatus();
  };
}

Flag OptimizerFlag(std::optional<client::Optimizer>& field);
Flag DeviceFlag(std::string& field);

Flag RowTypeFlag(auto& field, std::string_view default_text) {
  return {"--dtype", StoreText(field), "TYPE",
          Cat("float32, float16, bfloat16, int8 or int4. Default: ", default_text)};
}

// The next three set a table's lookup defaults, and take "none" for no default. In the help,
// `suffix` follows the name of the value.

Flag PoolingFlag(auto& field, const std::string& suffix = "") {
  return {"--pooling", AllowNone(field, "", StoreText(field)), "MODE" + suffix,
          "For calls that name none: sum, mean, sqrtn or max"};
}

Flag PaddingKeyFlag(auto& field, auto none, const std::string& suffix = "") {
  return {"--padding-key", AllowNone(field, none, StoreParsed(field, ParsePaddingKey)),
          "KEY" + suffix, "For calls that name none: the key that is in no bag"};
}

Flag MissingFlag(auto& field, const std::string& suffix = "") {
  return {"--missing", AllowNone(field, "", StoreText(field)), "MODE" + suffix,
          "For lookups that name none: initial, zeros or error"};
}

}  // namespace sparseops::cli
