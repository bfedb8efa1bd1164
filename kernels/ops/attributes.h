// Declaring attributes, and checking given ones against the declaration.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/status.h"
#include "sparseops/attribute.h"

namespace sparseops {

// kNumber keeps an integer exact and a float a float.
enum class AttributeType : uint8_t { kBool, kInt, kFloat, kNumber, kString };

// The values that a numeric attribute may take. All but kAny exclude NaN and infinity.
enum class Range : uint8_t { kAny, kFinite, kPositive, kNonNegative, kNonPositive, kFraction };

struct AttributeSpec {
  std::string_view name;
  AttributeType type;
  std::optional<Attribute> default_value;  // without one it is required, unless `optional`
  Range range = Range::kFinite;
  std::vector<std::string_view> choices;  // for a string
  bool optional = false;
};

std::string ToString(AttributeType type);
std::string Describe(const Attribute& value);

// Attributes that match their specs, with the defaults filled in. Only declared names may be read.
class BoundAttributes {
 public:
  static absl::StatusOr<BoundAttributes> Bind(std::span<const AttributeSpec> specs,
                                              Attributes given);

  bool Has(std::string_view name) const { return values_.contains(name); }
  const Attribute& Get(std::string_view name) const { return values_.find(name)->second; }
  bool Bool(std::string_view name) const { return std::get<bool>(Get(name)); }
  int64_t Int(std::string_view name) const { return std::get<int64_t>(Get(name)); }
  double Float(std::string_view name) const;
  const std::string& String(std::string_view name) const {
    return std::get<std::string>(Get(name));
  }

  const Attributes& values() const { return values_; }

 private:
  explicit BoundAttributes(Attributes values) : values_(std::move(values)) {}

  Attributes values_;
};

// The `name` of each item, for an error that lists what is known.
template <typename Items>
std::string ListNames(const Items& items) {
  std::string names;
  for (const auto& item : items) names += Cat(names.empty() ? "" : ", ", item.name);
  return names.empty() ? "none" : names;
}

}  // namespace sparseops
