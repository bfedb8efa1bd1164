#include "common/checkpoint/text_row.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "kernels/base/numbers.h"

namespace sparseops {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool Has(std::string_view text, char character) { return text.find(character) != kNone; }

// Removes a pair of quotes or brackets that encloses all of the text. Returns whether there was
// one.
bool Unwrap(std::string_view& text, char open, char close) {
  if (!text.starts_with(open) || text.find(close, 1) != text.size() - 1) return false;
  text = Trim(text.substr(1, text.size() - 2));
  return true;
}

// Removes the first field and its separator from the line, and returns the field. A quote that does
// not enclose the whole field is an ordinary character, as in a TSV file of tokens.
std::string TakeField(std::string_view& line, char separator) {
  const auto take = [&](size_t from) {
    const size_t end = std::min(line.find(separator, from), line.size());
    return std::pair(Trim(line.substr(from, end - from)),
                     line.substr(std::min(end + 1, line.size())));
  };
  const auto [plain, after_plain] = take(0);
  if (separator != ' ' && plain.starts_with('"')) {
    std::string field;
    for (size_t i = line.find('"') + 1; i < line.size(); field += line[i++]) {
      if (line[i] != '"' || line.substr(++i).starts_with('"')) continue;
      const auto [beyond, after_quoted] = take(i);
      if (!beyond.empty()) break;
      line = after_quoted;
      return field;
    }
  }
  line = after_plain;
  return std::string(plain);
}

absl::StatusOr<float> ToValue(std::string_view field) {
  std::optional<float> value = ToNumber<float>(field);
  // A number that is too small for a float32 becomes 0.
  if (const auto wide = ToNumber<double>(field); !value && wide) value = static_cast<float>(*wide);
  if (value && std::isfinite(*value)) return *value;
  if (value) return Invalid(Quoted(field), " is not a finite float32");
  return Invalid(Quoted(field), " is not a number",
                 Has(field, ',') ? "; write a decimal point, not a comma" : "");
}

}  // namespace

bool LooksNumeric(std::string_view field) {
  const size_t first = field.find_first_not_of("\"[+-.");
  return (first != kNone && field[first] >= '0' && field[first] <= '9') || ToNumber<double>(field);
}

TextRow::TextRow(std::string_view line, char separator)
    : line_(Trim(line)), space_separated_(separator == ' '), value_separator_(separator) {
  if (space_separated_) line = line_;
  id_ = TakeField(line, separator);
  values_ = Trim(line);
  while (values_.ends_with(separator)) values_ = Trim(values_.substr(0, values_.size() - 1));
  if (space_separated_) return;
  if (line.starts_with(separator) && !values_.empty()) {
    // Trim takes a tab for white space, but here it ends an empty first value, which must stay.
    values_ = {line.data(), values_.data() + values_.size()};
  }
  const bool quoted = Unwrap(values_, '"', '"');
  const bool list = Unwrap(values_, '[', ']');
  if (!list && (quoted || separator != ',') && !Has(values_, separator == ',' ? '.' : separator) &&
      !Has(values_, '.') && std::ranges::count(values_, ',') == 1) {
    // "0,5" may be one number with a decimal comma. No line holds a '\n', so it stays one field.
    value_separator_ = '\n';
  } else if (!Has(values_, separator)) {
    value_separator_ = Has(values_, ',') ? ',' : ' ';
  }
}

std::vector<std::string_view> TextRow::Fields() const {
  std::vector<std::string_view> fields;
  bool quoted = false;
  for (size_t start = 0, end = 0; !values_.empty() && end <= values_.size(); ++end) {
    if (end < values_.size()) {
      quoted ^= !space_separated_ && values_[end] == '"';
      if (quoted || values_[end] != value_separator_) continue;
    }
    std::string_view field = Trim(values_.substr(start, end - start));
    start = end + 1;
    if (field.empty() && value_separator_ == ' ') continue;
    if (!space_separated_) Unwrap(field, '"', '"');
    fields.push_back(field);
  }
  return fields;
}

// This is the fast path, where an import spends its time: nearly every line has only numbers and
// separators. It returns false for any other line.
bool TextRow::ParsePlain(std::span<float> vector) const {
  const char* next = values_.data();
  const char* const end = next + values_.size();
  for (float& value : vector) {
    if (&value != vector.data() && (next == end || *next++ != value_separator_)) return false;
    while (next != end && *next == ' ') ++next;
    const auto [after, error] = std::from_chars(next, end, value);
    if (error != std::errc() || !std::isfinite(value)) return false;
    next = after;
  }
  return next == end;
}

absl::Status TextRow::Parse(std::span<float> vector) {
  if (id_.empty()) return Invalid("the id is empty");
  if (ParsePlain(vector)) return absl::OkStatus();
  const std::vector<std::string_view> all = Fields();
  std::span fields = all;
  // GloVe 840B has ids with spaces, such as ". . .", so extra fields at the front join the id. If
  // one of them is a number, the line has too many values instead.
  if (space_separated_ && fields.size() > vector.size()) {
    const auto words = fields.first(fields.size() - vector.size());
    if (std::ranges::none_of(words, LooksNumeric)) {
      id_.assign(line_.data(), words.back().data() + words.back().size());
      fields = fields.last(vector.size());
    }
  }
  if (fields.size() != vector.size()) {
    return Invalid(Quoted(id_), " has ", fields.size(), fields.size() == 1 ? " value" : " values",
                   ", but a row has ", vector.size());
  }
  for (size_t i = 0; i < fields.size(); ++i) {
    ASSIGN_OR_RETURN(vector[i], ToValue(fields[i]));
  }
  return absl::OkStatus();
}

}  // namespace sparseops
