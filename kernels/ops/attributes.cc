#include "kernels/ops/attributes.h"

#include <algorithm>
#include <cmath>

namespace sparseops {
namespace {

double AsDouble(const Attribute& number) {
  const auto* integer = std::get_if<int64_t>(&number);
  return integer != nullptr ? static_cast<double>(*integer) : std::get<double>(number);
}

bool HasType(const Attribute& value, AttributeType type) {
  switch (type) {
    case AttributeType::kBool:
      return std::holds_alternative<bool>(value);
    case AttributeType::kInt:
      return std::holds_alternative<int64_t>(value);
    case AttributeType::kString:
      return std::holds_alternative<std::string>(value);
    case AttributeType::kFloat:
    case AttributeType::kNumber:
      break;
  }
  return std::holds_alternative<int64_t>(value) || std::holds_alternative<double>(value);
}

// Returns a description of the requirement that the value fails, or an empty string if it is in
// range.
std::string_view UnmetRequirement(double value, Range range) {
  if (range == Range::kAny) return "";
  if (!std::isfinite(value)) return "finite";
  if (range == Range::kPositive && value <= 0) return "above 0";
  if (range == Range::kNonNegative && value < 0) return "0 or more";
  if (range == Range::kNonPositive && value > 0) return "0 or less";
  if (range == Range::kFraction && (value < 0 || value >= 1)) return "in [0, 1)";
  return "";
}

absl::Status Check(const AttributeSpec& spec, const Attribute& value) {
  const auto refuse = [&](std::string_view wanted) {
    return Invalid(spec.name, " = ", Describe(value), ", but must be ", wanted);
  };
  if (!HasType(value, spec.type)) return refuse(Cat("of type ", spec.type));
  if (spec.type == AttributeType::kBool) return absl::OkStatus();
  if (spec.type != AttributeType::kString) {
    const std::string_view wanted = UnmetRequirement(AsDouble(value), spec.range);
    return wanted.empty() ? absl::OkStatus() : refuse(wanted);
  }
  if (std::ranges::count(spec.choices, std::get<std::string>(value)) > 0) return absl::OkStatus();
  std::string choices;
  for (std::string_view choice : spec.choices) choices += Cat(choices.empty() ? "" : ", ", choice);
  return refuse(Cat("one of ", choices));
}

}  // namespace

std::string ToString(AttributeType type) {
  constexpr const char* kNames[] = {"bool", "int", "float", "number", "str"};
  return kNames[static_cast<int>(type)];
}

std::string Describe(const Attribute& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* text = std::get_if<std::string>(&value)) return Quoted(*text);
  if (const auto* integer = std::get_if<int64_t>(&value)) return Cat(*integer);
  return Cat(std::get<double>(value));
}

absl::StatusOr<BoundAttributes> BoundAttributes::Bind(std::span<const AttributeSpec> specs,
                                                      Attributes given) {
  for (const auto& [name, value] : given) {
    const auto spec = std::ranges::find(specs, name, &AttributeSpec::name);
    if (spec == specs.end()) {
      return Invalid("unknown attribute ", Quoted(name), "; known: ", ListNames(specs));
    }
    RETURN_IF_ERROR(Check(*spec, value));
  }
  for (const AttributeSpec& spec : specs) {
    if (given.contains(spec.name) || spec.optional) continue;
    if (!spec.default_value) return Invalid("attribute ", spec.name, " is required");
    given.emplace(spec.name, *spec.default_value);
  }
  return BoundAttributes(std::move(given));
}

double BoundAttributes::Float(std::string_view name) const { return AsDouble(Get(name)); }

}  // namespace sparseops
