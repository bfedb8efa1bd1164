#include "absl/strings/str_split.h"
#include "client/cli/files.h"
#include "client/cli/global_flags.h"
#include "client/cli/tensor_text.h"
#include "client/cli/terminal.h"
#include "client/cli/text.h"

namespace sparseops::cli {
namespace {

using Count = Parameter::Count;

// In the order of their enums.
constexpr std::string_view kPoolings[] = {"sum", "mean", "sqrtn", "max"};
constexpr std::string_view kMissing[] = {"initial", "zeros", "error"};

enum class Spelling : uint8_t { kInteger, kText, kVerbatimText };

absl::StatusOr<int64_t> ParseKey(const std::string& text, Spelling spelling) {
  if (spelling == Spelling::kInteger) {
    if (const std::optional<int64_t> key = ToKey(text)) return *key;
    return Invalid("the key ", Quoted(text), " is not a 64-bit integer; use --strings for text",
                   " keys, or --pooling for bags");
  }
  // Any text has a hash, so a stray space would give another row without a sign of it.
  if (spelling == Spelling::kText && (text.empty() || Trim(text) != text)) {
    return Invalid("the key ", Quoted(text), " is empty or has white space around it; remove that,",
                   " or add --verbatim if the key is meant so");
  }
  return client::HashKey(text);
}

// Appends the one key of an entry, or with pooling those of its bag.
absl::Status ParseEntry(const std::string& entry, bool pooled, Spelling spelling,
                        std::vector<int64_t>& keys) {
  for (const std::string& text : pooled ? Split(entry, ",") : std::vector{entry}) {
    if (pooled && spelling == Spelling::kInteger && Trim(text).empty()) continue;
    ASSIGN_OR_RETURN(keys.emplace_back(), ParseKey(text, spelling));
  }
  return absl::OkStatus();
}

// Blank lines count, so that rows and lines stay in step, except at the end if they mean nothing.
absl::StatusOr<std::vector<std::string>> ReadLines(bool may_be_blank) {
  ASSIGN_OR_RETURN(const std::string input, ReadText("-"));
  std::vector<std::string> lines = absl::StrSplit(input, '\n');
  if (lines.back().empty()) lines.pop_back();
  while (!may_be_blank && !lines.empty() && Trim(lines.back()).empty()) lines.pop_back();
  return lines;
}

std::string FormatRows(const std::vector<std::string>& entries, const Tensor& output) {
  Rows rows;
  for (size_t i = 0; i < entries.size(); ++i) {
    const Tensor row = Tensor::View(output.dtype(), {output.dim(1)}, RowsOf(output).Row<void>(i));
    rows.push_back({entries[i], FormatTensor(row)});
  }
  return FormatColumns("rl", std::move(rows));
}

// Leaves `value` as it is when the flag is absent.
template <typename Enum>
absl::Status ReadChoice(const Arguments& arguments, const std::string& flag,
                        std::span<const std::string_view> choices, std::optional<Enum>& value) {
  if (!arguments.Has(flag)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const size_t position, ParseChoice(flag, arguments.Text(flag), choices));
  value = static_cast<Enum>(position);
  return absl::OkStatus();
}

absl::Status Lookup(const Arguments& arguments) {
  const bool pooled = arguments.Has("--bags") || arguments.Has("--pooling");
  client::Feature feature = {arguments.Text("TABLE")};
  client::LookupOptions options;
  RETURN_IF_ERROR(ReadChoice(arguments, "--pooling", kPoolings, feature.pooling));
  RETURN_IF_ERROR(ReadChoice(arguments, "--missing", kMissing, options.missing));
  const bool hashed = arguments.Has("--strings");
  if (!hashed) RETURN_IF_ERROR(arguments.Forbid({"--verbatim"}, "is only for --strings"));
  // Each gives a row of the result.
  std::vector<std::string> entries = arguments.All("KEY");
  const bool from_input = entries == std::vector<std::string>{"-"};
  // A word of the command line has a space only if it was quoted.
  const bool verbatim = arguments.Has("--verbatim") || !(from_input || pooled);
  const Spelling as_text = verbatim ? Spelling::kVerbatimText : Spelling::kText;
  const Spelling spelling = hashed ? as_text : Spelling::kInteger;
  if (from_input) {
    ASSIGN_OR_RETURN(entries, ReadLines(/*may_be_blank=*/pooled || verbatim));
  }
  std::vector<int64_t> keys;
  std::vector<int64_t> lengths;
  for (std::string& entry : entries) {
    if (!hashed) entry = std::string(Trim(entry));
    const int64_t before = std::ssize(keys);
    if (const absl::Status status = ParseEntry(entry, pooled, spelling, keys); !status.ok()) {
      return from_input ? Within(Cat("line ", lengths.size() + 1), status) : status;
    }
    lengths.push_back(std::ssize(keys) - before);
  }

  feature.no_padding = arguments.Has("--no-padding");
  if (arguments.Has("--padding-key")) {
    RETURN_IF_ERROR(arguments.Forbid({"--no-padding"}, "cannot go with --padding-key"));
    const Spelling own = hashed ? Spelling::kVerbatimText : Spelling::kInteger;
    ASSIGN_OR_RETURN(feature.padding_key,
                     Within("--padding-key", ParseKey(arguments.Text("--padding-key"), own)));
  }
  client::Batch batch = {.features = {&feature, 1}, .keys = Tensor::Of(std::move(keys))};
  if (pooled) batch.lengths = Tensor::Of(std::move(lengths));
  ASSIGN_OR_RETURN(const client::Client client, Connect(arguments));
  ASSIGN_OR_RETURN(const client::Outputs outputs, client.Lookup(batch, options));
  const Tensor& rows = outputs.tensors[0];
  if (!arguments.Has("--json")) return Print(FormatRows(entries, rows));
  return PrintJson(Json::Object({{"keys", ValuesToJson(batch.keys)},
                                 {"lengths", batch.lengths ? ValuesToJson(*batch.lengths) : Json()},
                                 {"rows", ValuesToJson(rows)}}));
}

}  // namespace

Command LookupCommand() {
  return {"lookup",
          "Print a table's rows, or pooled bags of them",
          {{"TABLE", "", "The table", Count::kRequired},
           {"KEY", "", "Keys; with --bags, bags such as 1,2,3. A lone - reads one a line",
            Count::kSome},
           {"--bags", "", "Each KEY is a bag, pooled as the table says"},
           {"--pooling", "MODE", "As --bags, but pooled by sum, mean, sqrtn or max"},
           {"--padding-key", "KEY", "A key that counts as absent. Default: the table's"},
           {"--no-padding", "", "The table's padding key counts as any other"},
           {"--strings", "", "The keys are text, hashed as in the clients"},
           {"--verbatim", "", "With --strings, white space around a key is part of it"},
           {"--missing", "MODE",
            "For a key without a row: initial, zeros or error. Default: the table's"}},
          "  sparseops lookup ads 7 9\n  sparseops lookup ads --pooling mean 7,9 3,4,5",
          Lookup};
}

}  // namespace sparseops::cli
