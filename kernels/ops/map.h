// Makes a registry entry from an element-wise rule. docs/adding-an-op.md shows how to use it.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "kernels/ops/op.h"
#include "kernels/rules/map.h"

namespace sparseops {

// Says which inputs must have the same dtype.
enum class Typing : uint8_t {
  kAllAlike,
  kCondition,  // all but the first, which is bool
  kExponent,   // no two need match; the result has the dtype of the first
};

// Describes an element-wise op. The fields that OpDef also has mean the same as there.
struct MapOpSpec {
  std::string_view name;
  std::string_view summary;
  std::vector<std::string_view> inputs = {"x"};  // the rule's arguments, which broadcast
  std::optional<AttributeSpec> constant;         // a number that is the rule's last argument
  std::string_view output = "y";
  Typing typing = Typing::kAllAlike;
  bool same_shapes = false;  // requires equal shapes instead of broadcasting
  // An optional further check, which runs once the shapes are known to broadcast.
  absl::Status (*check)(const OpCall&, const Broadcast&) = nullptr;
  std::string_view notes;
  std::string_view (*dtype_advice)(std::span<const DType>) = nullptr;
};

// What MapOp needs to know about a rule, as values, so that it is compiled only once.
struct RuleTraits {
  int number;
  DTypeSet dtypes;
  bool is_predicate;
};

OpDef MapOp(RuleTraits rule, MapOpSpec spec);

template <typename Rule>
OpDef MapOp(MapOpSpec spec) {
  return MapOp({kMapRule<Rule>, Rule::kTypes, kIsPredicate<Rule>}, std::move(spec));
}

}  // namespace sparseops
