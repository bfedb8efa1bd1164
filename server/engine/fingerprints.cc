#include "server/engine/fingerprints.h"

#include <algorithm>

namespace sparseops {
namespace {

// Hashes any of the types that requests are made of.
class Hasher {
 public:
  // `tables` are those that the request's features name.
  explicit Hasher(std::span<const TablePtr> tables = {})
      : has_defaults_(std::ranges::any_of(
            tables, [](const TablePtr& table) { return !table->spec()->defaults.empty(); })) {}

  template <typename... Parts>
  Fingerprint Of(const Parts&... parts) {
    (Add(parts), ...);
    return fingerprint_;
  }

 private:
  template <typename T>
  void Add(const T& value) {
    if constexpr (std::is_convertible_v<T, std::string_view>) {
      fingerprint_.Add(value);
    } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      fingerprint_.Add(&value, sizeof(value));
    } else {
      Add(std::size(value));
      for (const auto& item : value) Add(item);
    }
  }
  template <typename T>
  void Add(const std::optional<T>& value) {
    Add(value.has_value());
    if (value) Add(*value);
  }
  template <typename... T>
  void Add(const std::variant<T...>& value) {
    std::visit([this](const auto& held) { this->Add(held); }, value);
  }

  void Add(const Tensor& tensor) {
    Add(tensor.shape());
    fingerprint_.Add(tensor.data(), tensor.bytes());
  }

  void Add(const NamedTensor& x) { Of(x.name, x.tensor); }
  void Add(const Attributes::value_type& x) { Of(x.first, x.second); }
  void Add(const Optimizer& x) { Of(x.def().name, x.settings().values()); }
  void Add(const api::Optimizer& x) { Of(x.name, x.settings); }
  void Add(const Retention& x) { Of(x.max_rows, x.ttl, x.admit_after); }
  void Add(const api::Initializer& x) { Of(x.kind, x.low, x.high, x.stddev, x.seed); }
  void Add(const ParsedSpec& x) {
    Of(x.dim, x.rows, x.format, x.optimizer, x.init, x.retention, x.defaults);
  }
  // Stored ids outlive upgrades. A request that involves no defaults must therefore keep the
  // fingerprint that it had before tables could have any.
  void Add(const ParsedDefaults& x) {
    if (!x.empty()) Of(x.pooling, x.padding_key, x.missing);
  }
  void Add(const api::Column& x) { Of(x.name, x.dtype, x.shape); }
  void Add(const api::TableHeader& x) { Of(x.name, x.spec, x.columns, x.step); }
  void Add(const api::Feature& x) {
    Of(x.table, x.pooling.value_or(api::Pooling::kSum), x.padding_key);
    if (has_defaults_) Of(x.pooling.has_value(), x.no_padding);
  }
  void Add(const api::Batch& x) { Of(x.features, x.keys, x.lengths, x.offsets, x.weights, x.bags); }
  void Add(const api::LookupRequest& x) {
    Of(x.batch, x.missing.value_or(api::Missing::kInitial), x.dtype);
    if (has_defaults_) Of(x.missing.has_value());
  }
  void Add(const api::UpdateRequest& x) { Of(x.batch, x.grads, x.lr, x.in_order); }
  void Add(const api::OpRequest& x) { Of(x.op, x.attributes); }
  void Add(const api::ProgramStep::Argument& x) { Of(x.name, x.value); }
  void Add(const api::ProgramStep& x) { Of(x.call, x.inputs, x.outputs); }

  // If a table has defaults, it matters whether the request gives a setting or leaves it out.
  const bool has_defaults_;
  Fingerprint fingerprint_;
};

}  // namespace

Fingerprint FingerprintOf(const ParsedSpec& spec) { return Hasher().Of(spec); }

Fingerprint FingerprintOf(const api::AlterTableRequest& request, const ParsedDefaults& defaults) {
  const api::TableSpec& spec = request.spec;
  return Hasher().Of("alter", request.name, request.fields, spec.optimizer,
                     Retention{spec.max_rows, spec.ttl, spec.admit_after}, defaults);
}

Fingerprint FingerprintOf(const api::UpdateRequest& request, std::span<const TablePtr> tables) {
  return Hasher(tables).Of("update", request);
}

Fingerprint FingerprintOf(const api::RowsRequest& request) {
  return Hasher().Of(request.table, request.slot, request.keys, request.rows);
}

Fingerprint FingerprintOf(const api::ProgramRequest& request, std::span<const TablePtr> tables) {
  return Hasher(tables).Of("program", request.inputs, request.steps);
}

Fingerprint FingerprintOf(std::span<const api::TableHeader> imported) {
  return Hasher().Of("import", imported);
}

void ImportFingerprint::Add(const api::TableBlock& block) {
  if (table_ != block.table) {
    done_ = Finish();
    columns_.clear();
    table_ = block.table;
  }
  for (const auto& [name, tensor] : block.columns) {
    // These times are left out, because the source's clock runs on between two attempts at a
    // reshard.
    if (name == api::kChangedColumn) continue;
    const auto [column, is_new] = columns_.try_emplace(name);
    if (is_new) XXH3_64bits_reset(&column->second);
    XXH3_64bits_update(&column->second, tensor.data(), tensor.bytes());
  }
}

Fingerprint ImportFingerprint::Finish() const {
  Fingerprint all = done_;
  for (const auto& [name, state] : columns_) {
    const uint64_t digest = XXH3_64bits_digest(&state);
    all.Add(&digest, sizeof(digest));
  }
  return all;
}

RequestLedger::Targets TargetsOf(std::span<const TablePtr> tables) {
  Fingerprint names;
  RequestLedger::Targets targets = {.oldest_table = INT64_MAX, .started_empty = true};
  for (const TablePtr& table : tables) {
    const TableHistory& history = table->history();
    names.Add(table->name());
    targets.oldest_table = std::min(targets.oldest_table, history.named());
    targets.newest_table = std::max(targets.newest_table, history.named());
    targets.started_empty &= !history.imported && history.renamed == 0;
  }
  targets.names = names.value() | 1;
  return targets;
}

RequestLedger::Targets TargetsByName(const Catalog& catalog,
                                     std::span<const std::string_view> names, int64_t if_absent) {
  RequestLedger::Targets targets;
  for (const std::string_view name : names) {
    const TablePtr table = catalog.FindOrNull(name);
    targets.newest_table =
        std::max(targets.newest_table, table ? table->history().named() : if_absent);
  }
  return targets;
}

}  // namespace sparseops
