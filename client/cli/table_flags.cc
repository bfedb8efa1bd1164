#include "client/cli/table_flags.h"

#include "client/cli/table_text.h"
#include "client/cli/text.h"

namespace sparseops::cli {
namespace {

// The parts of "KIND:NAME=VALUE,NAME=VALUE".
struct KindAndSettings {
  std::string kind;
  Assignments settings;
};

absl::StatusOr<KindAndSettings> SplitKind(std::string_view flag, std::string_view text) {
  const std::string_view kind = text.substr(0, text.find(':'));
  text.remove_prefix(std::min(kind.size() + 1, text.size()));
  ASSIGN_OR_RETURN(Assignments settings, Within(flag, ParseAssignments(Split(text, ","))));
  return KindAndSettings{std::string(kind), std::move(settings)};
}

absl::StatusOr<client::Optimizer> ParseOptimizer(std::string_view flag, std::string_view text) {
  ASSIGN_OR_RETURN(const KindAndSettings parts, SplitKind(flag, text));
  client::Optimizer optimizer = {parts.kind};
  for (const auto& [name, value] : parts.settings) optimizer.settings[name] = ParseAttribute(value);
  return optimizer;
}

}  // namespace

absl::StatusOr<client::Initializer> ParseInitializer(std::string_view flag, std::string_view text) {
  ASSIGN_OR_RETURN(KindAndSettings parts, SplitKind(flag, text));
  ASSIGN_OR_RETURN(const size_t kind, ParseChoice(flag, parts.kind, InitializerNames()));
  client::Initializer init = {static_cast<client::Initializer::Kind>(kind)};
  for (const auto& [name, unused] : SettingsOf(init)) {
    const auto given = parts.settings.extract(name);
    const std::string context = Cat(flag, ": ", name);
    if (name == "seed") {
      ASSIGN_OR_RETURN(init.seed, ParseNumber<uint64_t>(context, given ? given.mapped() : "0"));
      continue;
    }
    if (!given) return Invalid(context, " is required for ", parts.kind);
    double& value = name == "low" ? init.low : name == "high" ? init.high : init.stddev;
    ASSIGN_OR_RETURN(value, ParseNumber<double>(context, given.mapped()));
  }
  if (parts.settings.empty()) return init;
  return Invalid(flag, ": ", parts.kind, " has no setting ", Quoted(parts.settings.begin()->first));
}

absl::StatusOr<int64_t> ParsePaddingKey(std::string_view flag, std::string_view text) {
  if (const std::optional<int64_t> key = ToKey(text)) return *key;
  return Invalid(flag, ": ", Quoted(text), " is not a 64-bit integer");
}

Flag OptimizerFlag(std::optional<client::Optimizer>& field) {
  return {"--optimizer", StoreParsed(field, ParseOptimizer), "KIND:NAME=VALUE,...",
          "sgd, momentum, adagrad, rowwise_adagrad, adam or ftrl, such as ftrl:lr=0.1,l1=0.01"};
}

Flag DeviceFlag(std::string& field) {
  return {"--device", StoreText(field), "DEVICE", "auto, cpu, cuda or cuda:N. Default: auto"};
}

}  // namespace sparseops::cli
