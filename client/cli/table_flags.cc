#include "client/cli/table_flags.h"

#include "client/cli/table_text.h"

namespace sparseops::cli {
namespace {

using client::Initializer;

// KIND:NAME=VALUE,NAME=VALUE
struct Spelled {
  std::string kind;
  std::map<std::string, std::string> settings;
};

absl::StatusOr<Spelled> ParseSpelled(std::string_view flag, std::string_view text) {
  const auto [kind, settings] = Cut(text, ':');
  Spelled spelled = {kind};
  for (const std::string& setting : Split(settings.value_or(""), ",")) {
    const auto [name, value] = Cut(setting, '=');
    if (!value) return Invalid(flag, ": ", Quoted(setting), " is not NAME=VALUE");
    if (!spelled.settings.emplace(name, *value).second) {
      return Invalid(flag, ": ", Quoted(name), " is given twice");
    }
  }
  return spelled;
}

}  // namespace

Parameter OptimizerFlag() {
  return {"--optimizer", "KIND:NAME=VALUE,...",
          "sgd, momentum, adagrad, rowwise_adagrad, adam or ftrl, such as ftrl:lr=0.1,l1=0.01"};
}

Parameter DeviceFlag() {
  return {"--device", "DEVICE", "auto, cpu, cuda or cuda:N. Default: auto"};
}

Parameter PoolingFlag(const std::string& more) {
  return {"--pooling", "MODE" + more, "For calls that name none: sum, mean, sqrtn or max"};
}

Parameter PaddingKeyFlag(const std::string& more) {
  return {"--padding-key", "KEY" + more, "For calls that name none: the key that is in no bag"};
}

Parameter MissingFlag(const std::string& more) {
  return {"--missing", "MODE" + more, "For lookups that name none: initial, zeros or error"};
}

Parameter RowTypeFlag(const std::string& fallback) {
  return {"--dtype", "TYPE", Cat("float32, float16, bfloat16, int8 or int4. Default: ", fallback)};
}

absl::StatusOr<std::optional<client::Optimizer>> ReadOptimizer(const Arguments& arguments) {
  if (!arguments.Has("--optimizer")) return std::nullopt;
  ASSIGN_OR_RETURN(const Spelled spelled,
                   ParseSpelled("--optimizer", arguments.Text("--optimizer")));
  client::Optimizer optimizer = {spelled.kind};
  for (const auto& [name, value] : spelled.settings) {
    optimizer.settings[name] = ParseAttribute(value);
  }
  return optimizer;
}

absl::StatusOr<client::LookupDefaults> ReadDefaults(const Arguments& arguments) {
  const auto name = [&](const std::string& flag) {
    return arguments.Text(flag) == "none" ? "" : arguments.Text(flag);
  };
  client::LookupDefaults defaults = {.pooling = name("--pooling"), .missing = name("--missing")};
  const std::string key = arguments.Text("--padding-key", "none");
  if (key == "none") return defaults;
  defaults.padding_key = ToKey(key);
  if (defaults.padding_key) return defaults;
  return Invalid("--padding-key: ", Quoted(key), " is not a 64-bit integer");
}

absl::StatusOr<Initializer> ReadInitializer(const Arguments& arguments) {
  ASSIGN_OR_RETURN(Spelled spelled, ParseSpelled("--init", arguments.Text("--init", "zeros")));
  ASSIGN_OR_RETURN(const size_t kind, ParseChoice("--init", spelled.kind, kInitializers));
  Initializer init = {static_cast<Initializer::Kind>(kind)};
  for (const auto& [name, unused] : SettingsOf(init)) {
    const auto given = spelled.settings.extract(name);
    const std::string context = Cat("--init: ", name);
    if (name == "seed") {
      ASSIGN_OR_RETURN(init.seed, ParseNumber<uint64_t>(context, given ? given.mapped() : "0"));
      continue;
    }
    if (!given) return Invalid(context, " is required for ", spelled.kind);
    double& value = name == "low" ? init.low : name == "high" ? init.high : init.stddev;
    ASSIGN_OR_RETURN(value, ParseNumber<double>(context, given.mapped()));
  }
  if (spelled.settings.empty()) return init;
  return Invalid("--init: ", spelled.kind, " has no setting ",
                 Quoted(spelled.settings.begin()->first));
}

}  // namespace sparseops::cli
