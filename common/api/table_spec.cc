#include "common/api/table_spec.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "kernels/core/tensor.h"

namespace sparseops {
namespace {

constexpr double kLongestTtl = 1e9;  // 31 years, which still fits in int64 nanoseconds

absl::Status CheckRetention(const Retention& retention) {
  if (retention.max_rows && *retention.max_rows < 1) {
    return Invalid("max_rows = ", *retention.max_rows, ", but must be 1 or more");
  }
  if (retention.ttl && !(*retention.ttl > 0 && *retention.ttl <= kLongestTtl)) {
    return Invalid("ttl = ", *retention.ttl, " is not in (0, ", kLongestTtl, "] seconds");
  }
  if (retention.admit_after < 1 || retention.admit_after > INT32_MAX) {
    return Invalid("admit_after = ", retention.admit_after, " is not in [1, ", INT32_MAX, "]");
  }
  return absl::OkStatus();
}

// Prints as many digits as it takes to tell the value from any other.
std::string Text(double value) {
  std::array<char, 32> text;
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value + 0.0).ptr};
}

std::string Text(int64_t value) { return Cat(value); }

std::string Text(std::string_view name) { return name.empty() ? "none" : Cat(name); }

template <typename T>
std::string Text(const std::optional<T>& value) {
  return value ? Text(*value) : "none";
}

// Lists the names and values of a spec's settings. Two specs have the same names up to the first
// value that differs.
std::vector<std::pair<std::string, std::string>> SettingsOf(const ParsedSpec& spec) {
  constexpr std::string_view kInits[] = {"zeros", "uniform", "normal"};
  std::vector<std::pair<std::string, std::string>> settings = {
      {"dim", Text(spec.dim)},
      {"rows", Text(spec.rows)},
      {"dtype", ToString(spec.format)},
      {"init", Text(kInits[static_cast<int>(spec.init.kind)])},
      {"init's low", Text(spec.init.low)},
      {"init's high", Text(spec.init.high)},
      {"init's std", Text(spec.init.stddev)},
      {"init's seed", Cat(spec.init.seed)},
      {"max_rows", Text(spec.retention.max_rows)},
      {"ttl", Text(spec.retention.ttl)},
      {"admit_after", Text(spec.retention.admit_after)},
      {"pooling", Text(spec.defaults.pooling_name())},
      {"padding_key", Text(spec.defaults.padding_key)},
      {"missing", Text(spec.defaults.missing_name())},
      {"optimizer", Text(spec.optimizer ? spec.optimizer->def().name : "")}};
  if (!spec.optimizer) return settings;
  for (const auto& [name, value] : spec.optimizer->settings().values()) {
    const auto* real = std::get_if<double>(&value);
    settings.emplace_back(name, real != nullptr ? Text(*real) : Describe(value));
  }
  return settings;
}

}  // namespace

absl::Status CheckTableName(std::string_view name) {
  if (name.empty() || name.size() > kMaxNameBytes ||
      std::ranges::any_of(name, absl::ascii_iscntrl)) {
    return Invalid("the table name ", Quoted(name), " must have 1 to ", kMaxNameBytes,
                   " bytes and no control characters");
  }
  return absl::OkStatus();
}

absl::StatusOr<ParsedSpec> ParseSpec(const api::TableSpec& spec) {
  ParsedSpec parsed = {.dim = spec.dim,
                       .rows = spec.rows,
                       .init = spec.init,
                       .retention = {spec.max_rows, spec.ttl, spec.admit_after}};
  ASSIGN_OR_RETURN(parsed.format, ParseRowFormat(spec.dtype));
  ASSIGN_OR_RETURN(parsed.defaults, ParseDefaults(spec.defaults));
  if (spec.optimizer) {
    ASSIGN_OR_RETURN(
        parsed.optimizer,
        Within("optimizer", Optimizer::Make(spec.optimizer->name, spec.optimizer->settings)));
  }
  return parsed;
}

api::TableSpec Unparse(const ParsedSpec& parsed) {
  api::TableSpec spec = {.dim = parsed.dim,
                         .rows = parsed.rows,
                         .dtype = ToString(parsed.format),
                         .init = parsed.init,
                         .max_rows = parsed.retention.max_rows,
                         .ttl = parsed.retention.ttl,
                         .admit_after = parsed.retention.admit_after,
                         .defaults = Unparse(parsed.defaults)};
  if (const std::optional<Optimizer>& optimizer = parsed.optimizer) {
    spec.optimizer = {std::string(optimizer->def().name), optimizer->settings().values()};
  }
  return spec;
}

absl::Status ParsedSpec::Check() const {
  if (dim < 1 || dim > kMaxDim) return Invalid("dim = ", dim, " is not in [1, ", kMaxDim, "]");
  if (rows && *rows < 0) return Invalid("rows = ", *rows, " is negative");
  if (rows && !ByteSize(DType::kUInt8, {*rows, RecordLayout(*this).record_bytes}).ok()) {
    return Invalid("rows = ", *rows, " is more than any memory holds");
  }
  if (optimizer && (format == RowFormat::kInt8 || format == RowFormat::kInt4)) {
    return Invalid(format, " rows cannot be trained, so they take no optimizer");
  }
  if (rows && retention != Retention{}) {
    return Invalid("max_rows, ttl and admit_after are for tables without rows=");
  }
  RETURN_IF_ERROR(CheckRetention(retention));
  RETURN_IF_ERROR(CheckInitializer(init));
  std::array<std::byte, 16> extremes;
  return Within("init", EncodeRow(format, InitialRange(init), extremes.data()));
}

std::optional<std::string> ParsedSpec::Mismatch(const ParsedSpec& wanted) const {
  ParsedSpec whole = wanted;
  if (!whole.defaults.pooling) whole.defaults.pooling = defaults.pooling;
  if (!whole.defaults.padding_key) whole.defaults.padding_key = defaults.padding_key;
  if (!whole.defaults.missing) whole.defaults.missing = defaults.missing;
  const auto has = SettingsOf(*this);
  const auto needs = SettingsOf(whole);
  const auto [own, other] = std::ranges::mismatch(has, needs);
  if (own == has.end() || other == needs.end()) return std::nullopt;
  return Cat(own->first, " = ", own->second, ", not ", other->second);
}

RecordLayout::RecordLayout(const ParsedSpec& spec)
    : dim(spec.dim), format(spec.format), row_bytes(RowBytes(format, dim)) {
  if (spec.optimizer) {
    slots = spec.optimizer->def().slots;
    slot_width = spec.optimizer->SlotWidth(dim);
  }
  slots_offset = slots.empty() ? row_bytes : (row_bytes + 3) / 4 * 4;
  record_bytes = SlotOffset(slots.size());
}

absl::StatusOr<size_t> RecordLayout::FindSlot(std::string_view name) const {
  std::string known;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (slots[i] == name) return i;
    known += Cat(i == 0 ? "" : ", ", slots[i]);
  }
  return Invalid("there is no slot ", Quoted(name),
                 "; the table has: ", known.empty() ? "none" : known);
}

void StartSlots(const ParsedSpec& spec, const RecordLayout& layout, std::span<const float> row,
                std::byte* record) {
  if (layout.slots.empty()) return;
  std::fill(record + layout.row_bytes, record + layout.slots_offset, std::byte{0});
  spec.optimizer->StartSlots(row, reinterpret_cast<float*>(record + layout.slots_offset));
}

}  // namespace sparseops
