// Attributes are the named scalar settings of an op or an optimizer. This file declares them, and
// checks a caller's values against the declarations.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/status.h"
#include "sparseops/tensor.h"

namespace sparseops {

// kFloat and kNumber both accept an integer or a float. A kNumber is used as given, so a large
// integer stays exact.
enum class AttributeType : uint8_t { kBool, kInt, kFloat, kNumber, kString };

// The values that a numeric attribute may take. All but kAny exclude NaN and infinity.
enum class Range : uint8_t { kAny, kFinite, kPositive, kNonNegative, kNonPositive, kFraction };

// Declares one attribute. It is required unless it has a default or is `optional`.
struct AttributeSpec {
  std::string_view name;
  AttributeType type;
  std::optional<Attribute> default_value;
  Range range = Range::kFinite;
  std::vector<std::string_view> choices;  // the values that a string may take
  bool optional = false;
};

std::string ToString(AttributeType type);
// Formats a value for an error message.
std::string Describe(const Attribute& value);

// Attribute values that have been checked against their specs, with the defaults filled in. It owns
// the values and is immutable, so threads may share it. Read an attribute only as its declared
// type, and an optional one only if Has returns true.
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

// Joins the `name` of each item with commas, for an error that lists the valid names.
template <typename Items>
std::string ListNames(const Items& items) {
  std::string names;
  for (const auto& item : items) names += Cat(names.empty() ? "" : ", ", item.name);
  return names.empty() ? "none" : names;
}

}  // namespace sparseops
