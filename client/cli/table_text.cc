#include "client/cli/table_text.h"

#include "client/cli/text.h"

namespace sparseops::cli {
namespace {

using client::Initializer;

// Returns "KIND:NAME=VALUE,...", which is also what --optimizer and --init take.
std::string FormatKind(const std::string& kind, const Json::Members& settings) {
  std::vector<std::string> pieces;
  for (const auto& [name, value] : settings) pieces.push_back(Cat(name, "=", value.text()));
  return pieces.empty() ? kind : Cat(kind, ":", Join(pieces, ","));
}

Json KindToJson(const std::string& kind, Json::Members settings) {
  settings.emplace(settings.begin(), "name", kind);
  return Json::Object(settings);
}

std::string NameOf(const Initializer& init) {
  return InitializerNames()[static_cast<int>(init.kind)];
}

Json::Members SettingsOf(const client::Optimizer& optimizer) {
  return {optimizer.settings.begin(), optimizer.settings.end()};
}

}  // namespace

Json::Members SettingsOf(const Initializer& init) {
  if (init.kind == Initializer::Kind::kZeros) return {};
  if (init.kind == Initializer::Kind::kNormal) return {{"std", init.stddev}, {"seed", init.seed}};
  return {{"low", init.low}, {"high", init.high}, {"seed", init.seed}};
}

std::string FormatDisagreement(const client::TableInfo& table) {
  if (table.disagreement.empty()) return "";
  return Cat("table ", Quoted(table.name), ": ", table.disagreement, "\n");
}

std::string FormatTables(std::span<const client::TableInfo> tables) {
  TextRows rows = {
      {"NAME", "KIND", "ROWS", "DIM", "DTYPE", "OPTIMIZER", "UPDATES", "MEMORY", "DEVICE"}};
  for (const client::TableInfo& table : tables) {
    const client::TableSpec& spec = table.spec;
    const std::string optimizer = spec.optimizer ? spec.optimizer->name : "none";
    rows.push_back({table.name, spec.rows ? "fixed" : "keyed", FormatCount(table.size),
                    Cat(spec.dim), spec.dtype, table.read_only ? "read-only" : optimizer,
                    FormatCount(table.step), FormatBytes(table.bytes), table.device});
  }
  std::string text = FormatColumns("llrrllrrl", std::move(rows));
  for (const client::TableInfo& table : tables) text += FormatDisagreement(table);
  return text;
}

std::string Describe(const client::TableInfo& table) {
  const client::TableSpec& spec = table.spec;
  TextRows rows = {
      {"name", table.name},
      {"keys", spec.rows ? Cat("[0, ", *spec.rows, ")") : "any"},
      {"dim", Cat(spec.dim)},
      {"dtype", spec.dtype},
      {"optimizer",
       spec.optimizer ? FormatKind(spec.optimizer->name, SettingsOf(*spec.optimizer)) : "none"},
      {"init", FormatKind(NameOf(spec.init), SettingsOf(spec.init))},
  };
  if (!spec.rows) {
    rows.push_back({"max rows", spec.max_rows ? FormatCount(*spec.max_rows) : "none"});
    rows.push_back({"ttl", spec.ttl ? Cat(FormatFloat(*spec.ttl), " s") : "none"});
    rows.push_back({"admit after", Cat(spec.admit_after)});
  }
  const client::LookupDefaults& defaults = spec.defaults;
  if (!defaults.pooling.empty()) rows.push_back({"pooling", defaults.pooling});
  if (defaults.padding_key) rows.push_back({"padding key", Cat(*defaults.padding_key)});
  if (!defaults.missing.empty()) rows.push_back({"missing", defaults.missing});
  rows.insert(rows.end(), {{"read-only", table.read_only ? "yes" : "no"},
                           {"device", table.device},
                           {"rows", FormatCount(table.size)},
                           {"memory", FormatBytes(table.bytes)},
                           {"version", Cat(table.version)},
                           {"updates", FormatCount(table.step)},
                           {"keys looked up", FormatCount(table.lookups)},
                           {"misses", FormatCount(table.misses)},
                           {"evictions", FormatCount(table.evictions)}});
  return FormatColumns("ll", std::move(rows));
}

Json ToJson(const client::TableInfo& table) {
  const client::TableSpec& spec = table.spec;
  return Json::Object(
      {{"name", table.name},
       {"dim", spec.dim},
       {"rows", spec.rows},
       {"dtype", spec.dtype},
       {"optimizer",
        spec.optimizer ? KindToJson(spec.optimizer->name, SettingsOf(*spec.optimizer)) : Json()},
       {"init", KindToJson(NameOf(spec.init), SettingsOf(spec.init))},
       {"max_rows", spec.max_rows},
       {"ttl", spec.ttl},
       {"admit_after", spec.admit_after},
       {"pooling", spec.defaults.pooling.empty() ? Json() : Json(spec.defaults.pooling)},
       {"padding_key", spec.defaults.padding_key},
       {"missing", spec.defaults.missing.empty() ? Json() : Json(spec.defaults.missing)},
       {"read_only", table.read_only},
       {"device", table.device},
       {"size", table.size},
       {"bytes", table.bytes},
       {"version", table.version},
       {"step", table.step},
       {"lookups", table.lookups},
       {"misses", table.misses},
       {"evictions", table.evictions},
       {"disagreement", table.disagreement.empty() ? Json() : Json(table.disagreement)}});
}

}  // namespace sparseops::cli
