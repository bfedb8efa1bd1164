#include "common/checkpoint/vector_layout.h"

#include <algorithm>
#include <map>
#include <span>

#include "absl/strings/ascii.h"
#include "common/checkpoint/line_reader.h"
#include "common/checkpoint/text_row.h"
#include "kernels/base/numbers.h"

namespace sparseops {
namespace {

constexpr size_t kSampleLines = 100;
constexpr size_t kMaxTitleLines = 10;

struct Line {
  std::string_view text;
  int64_t number = 0;
};
using Lines = std::span<const Line>;

// Returns the first lines that are not blank, without a last line that the sample may have cut.
std::vector<Line> FirstLines(std::string_view sample, char line_end, bool whole_file) {
  std::vector<Line> lines;
  for (int64_t number = 1; !sample.empty() && lines.size() < kSampleLines; ++number) {
    const std::string_view text = sample.substr(0, sample.find(line_end));
    if (text.size() == sample.size() && !whole_file && lines.size() > 1) break;
    if (!Trim(text).empty()) lines.push_back({text, number});
    sample.remove_prefix(std::min(text.size() + 1, sample.size()));
  }
  return lines;
}

bool HasControlBytes(std::string_view text) {
  return std::ranges::any_of(
      text, [](char byte) { return absl::ascii_iscntrl(byte) && !absl::ascii_isspace(byte); });
}

// Picks the first separator that most lines with numbers contain. It takes a majority because a few
// of GloVe's words contain a comma.
char FindSeparator(Lines lines) {
  for (const char separator : {'\t', ';', ',', '|'}) {
    int64_t majority = 0;
    for (const Line& line : lines) {
      if (std::ranges::none_of(line.text, absl::ascii_isdigit)) continue;
      majority += Trim(line.text).find(separator, 1) == std::string_view::npos ? -1 : 1;
    }
    if (majority > 0) return separator;
  }
  return ' ';
}

// If the line is a word2vec header, "ROWS DIM", stores it in the layout and returns true.
bool ReadWord2VecHeader(std::string_view line, VectorLayout& layout) {
  const TextRow row(line, ' ');
  const std::vector<std::string_view> fields = row.Fields();
  if (fields.size() != 1) return false;
  const auto rows = ToNumber<int64_t>(row.id());
  const auto dim = ToNumber<int64_t>(fields[0]);
  if (!rows || !dim || *rows < 0 || *dim < 1) return false;
  layout.declared_rows = rows;
  layout.dim = *dim;
  return true;
}

// Whether `rest`, which follows a word2vec header, is binary. Text whose first row is malformed
// must still count as text, so that the user gets the error about that row.
bool IsBinary(std::string_view rest, int64_t dim) {
  const std::vector<Line> lines = FirstLines(rest, '\n', true);
  if (lines.empty()) return false;
  const std::vector<std::string_view> fields = TextRow(lines[0].text, ' ').Fields();
  const auto is_number = [](std::string_view field) { return ToNumber<double>(field).has_value(); };
  if (dim > 1 && std::ranges::count_if(fields, is_number) == dim) return false;
  return HasControlBytes(rest) ||
         (!fields.empty() && !std::ranges::all_of(fields.back(), absl::ascii_isascii));
}

// Whether a column with this name probably holds ids.
bool IsIdColumnName(std::string_view field) {
  constexpr std::string_view kNames[] = {"id", "ids", "key", "keys", "word", "token", "index"};
  const std::string name = absl::AsciiStrToLower(std::string(field));
  return std::ranges::count(kNames, name) > 0 || name.ends_with("_id");
}

// Whether the fields are the consecutive integers from `first` on.
bool CountsFrom(int64_t first, std::span<const std::string_view> fields) {
  return !fields.empty() &&
         std::ranges::all_of(fields, [&](std::string_view field) { return field == Cat(first++); });
}

// Whether the line is a title or the names of columns. A row whose values are all "NA" is neither.
bool IsHeading(const TextRow& row) {
  const std::vector<std::string_view> fields = row.Fields();
  const bool alike = fields.size() > 1 && std::ranges::count(fields, fields[0]) == ssize(fields);
  return !alike && std::ranges::none_of(fields, LooksNumeric);
}

// Whether the first line names the columns by their numbers, as pandas does. Fails if it could just
// as well be a row.
absl::StatusOr<bool> HasNumberedColumns(Lines lines, char separator, std::optional<bool> header) {
  const TextRow row(lines[0].text, separator);
  const std::vector<std::string_view> fields = row.Fields();
  const bool named = row.id().empty() || IsIdColumnName(row.id());
  if (named && (CountsFrom(0, fields) || CountsFrom(1, fields))) return true;
  const bool number = LooksNumeric(row.id());
  if (lines.size() == 1 || !CountsFrom(number ? 1 : 0, fields) || (number && row.id() != "0")) {
    return false;
  }
  const TextRow next(lines[1].text, separator);
  if (header || (!number && ToKey(next.id()))) return true;
  if (std::ranges::all_of(next.Fields(), [](auto field) { return ToKey(field).has_value(); })) {
    return false;
  }
  return Invalid("line ", lines[0].number, ", ", Quoted(Trim(lines[0].text)),
                 ", may be a row or the names of columns; give header as true or false");
}

// Counts the leading lines that are titles or the names of columns.
absl::StatusOr<size_t> CountHeadings(Lines lines, char separator, std::optional<bool> header) {
  size_t count = 0;
  while (count < std::min(lines.size(), kMaxTitleLines) &&
         IsHeading({lines[count].text, separator}))
    ++count;
  if (separator != ' ' && count < lines.size()) {
    ASSIGN_OR_RETURN(const bool numbered,
                     HasNumberedColumns(lines.subspan(count), separator, header));
    if (numbered) return count + 1;
  }
  if (header) return std::max<size_t>(count, 1);
  if (count == 0) return count;
  // One word alone may be a row that has lost its values.
  const TextRow last(lines[count - 1].text, separator);
  return last.Fields().empty() && last.id().find(' ') == std::string::npos ? count - 1 : count;
}

// Refuses a file whose ids are not in the first column, since they would be read as values.
absl::Status CheckColumnNames(const Line& line, char separator) {
  for (const std::string_view name : TextRow(line.text, separator).Fields()) {
    if (separator == ' ' || !IsIdColumnName(name)) continue;
    return Invalid("line ", line.number, " names the column ", Quoted(name),
                   ", but only the first may hold ids; save the file with just the ids and then "
                   "the vectors, and no index");
  }
  return absl::OkStatus();
}

// Returns the most common number of values, so that an error names the odd line even if it is
// first.
int64_t MostCommonDim(Lines lines, char separator) {
  std::map<int64_t, int> counts = {{0, 0}};
  int64_t usual = 0;
  for (const Line& line : lines) {
    const std::vector<std::string_view> fields = TextRow(line.text, separator).Fields();
    const auto first = std::ranges::find_if(fields, LooksNumeric);
    if (first == fields.end()) continue;
    const int64_t dim = separator == ' ' ? fields.end() - first : std::ssize(fields);
    if (++counts[dim] > counts[usual]) usual = dim;
  }
  return usual;
}

absl::StatusOr<VectorLayout> LayoutOf(std::string_view sample, bool whole_file,
                                      std::optional<bool> header) {
  VectorLayout layout;
  const std::string_view text = sample.substr(sample.starts_with(kByteOrderMark) ? 3 : 0);
  const size_t first_end = text.find('\n');
  if (first_end == std::string_view::npos) {
    layout.line_end = '\r';
  } else if (header != false && ReadWord2VecHeader(text.substr(0, first_end), layout)) {
    layout.binary = IsBinary(text.substr(first_end + 1), layout.dim);
    layout.start = &text[first_end] + 1 - sample.data();
    if (layout.binary) return layout;
  }

  std::vector<Line> all = FirstLines(text, layout.line_end, whole_file);
  layout.separator = FindSeparator(Lines(all).subspan(layout.declared_rows ? 1 : 0));
  std::erase_if(all,
                [&](const Line& line) { return TextRow(line.text, layout.separator).blank(); });
  size_t headings = 0;
  if (header != false && !all.empty() && !ReadWord2VecHeader(all[0].text, layout)) {
    ASSIGN_OR_RETURN(headings, CountHeadings(all, layout.separator, header));
    if (headings > 0) RETURN_IF_ERROR(CheckColumnNames(all[headings - 1], layout.separator));
    if (headings < all.size()) ReadWord2VecHeader(all[headings].text, layout);
  }
  for (const Line& line : Lines(all).first(headings)) {
    layout.skipped.push_back(Cat("line ", line.number));
  }
  if (layout.declared_rows) ++headings;
  const Lines rows = Lines(all).subspan(headings);
  if (!layout.declared_rows) layout.dim = MostCommonDim(rows, layout.separator);
  if (layout.dim == 0 || (!all.empty() && HasControlBytes(all[0].text))) {
    return Invalid(
        "it is not a safetensors or .npy file, nor lines of an id and numbers; it starts with ",
        Quoted(sample.substr(0, 32)));
  }
  if (headings > 0 && !layout.declared_rows && layout.separator != ' ') {
    // If the heading names more columns than the rows have, the rows are too short.
    const TextRow names(all[headings - 1].text, layout.separator);
    if (std::ranges::count(all[headings - 1].text, layout.separator) > layout.dim) {
      layout.dim = std::max(layout.dim, std::ssize(names.Fields()));
    }
  }
  layout.start = text.data() - sample.data();
  if (headings > 0) {
    const Line& last = all[headings - 1];
    layout.start = last.text.data() + last.text.size() - sample.data();
    layout.lines_before = last.number - 1;  // `start` is just before that line's end
  }
  return layout;
}

}  // namespace

absl::StatusOr<VectorLayout> FindLayout(const InputFile& file, std::optional<bool> header) {
  ASSIGN_OR_RETURN(const std::string sample,
                   file.ReadText(0, std::min(file.size(), kMaxLineBytes)));
  return Within(file.quoted_path(), LayoutOf(sample, std::ssize(sample) == file.size(), header));
}

}  // namespace sparseops
