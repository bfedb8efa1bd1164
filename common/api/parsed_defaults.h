// What a table's lookups and updates do where they do not say. A server and a client of shards both
// apply it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "kernels/ops/pool.h"

namespace sparseops {

// What a key without a row reads as.
enum class Missing : uint8_t { kInitial, kZeros, kError };

struct LookupDefaults {
  // An empty name sets no default.
  static absl::StatusOr<LookupDefaults> Parse(std::string_view pooling,
                                              std::optional<int64_t> padding_key,
                                              std::string_view missing);
  std::string_view pooling_name() const;
  std::string_view missing_name() const;
  bool empty() const { return !pooling && !padding_key && !missing; }

  // How one feature of a call treats its keys.
  struct Rule {
    Pooling pooling;
    std::optional<int64_t> padding_key;
    bool operator==(const Rule&) const = default;
  };
  // What the call says of that.
  struct Named {
    std::optional<Pooling> pooling;
    std::optional<int64_t> padding_key;
    bool no_padding = false;
  };
  // As in PyTorch, the table's padding key is in no bag and gets no gradient, but a lookup that
  // pools nothing gives its row.
  Rule Complete(const Named& named, bool bagged, bool updates) const {
    const Pooling chosen = named.pooling.value_or(pooling.value_or(Pooling::kSum));
    Rule rule = {bagged ? chosen : Pooling::kNone, named.padding_key};
    if (!named.padding_key && !named.no_padding && (updates || rule.pooling != Pooling::kNone)) {
      rule.padding_key = padding_key;
    }
    return rule;
  }

  bool operator==(const LookupDefaults&) const = default;

  std::optional<Pooling> pooling;  // never kNone, so that a call knows how many outputs it has
  std::optional<int64_t> padding_key;
  std::optional<Missing> missing;
};

}  // namespace sparseops
