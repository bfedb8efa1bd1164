// The command `lookup`.
#include "absl/strings/str_split.h"
#include "client/cli/command.h"
#include "client/cli/files.h"
#include "client/cli/tensor_text.h"
#include "client/cli/terminal.h"
#include "client/cli/text.h"
#include "kernels/core/tensor.h"

namespace sparseops::cli {
namespace {

struct LookupFlags {
  client::Feature feature;
  client::LookupOptions options;
  std::vector<std::string> entries;  // each is a key or a bag, and gives one row of the result
  std::optional<std::string> padding_key;
  bool bags = false;
  bool strings = false;
  bool verbatim = false;
};

// How a key is written. Only verbatim text may be empty or have white space around it.
enum class KeySyntax : uint8_t { kInteger, kText, kVerbatimText };

absl::StatusOr<int64_t> ParseKey(const std::string& text, KeySyntax syntax) {
  if (syntax == KeySyntax::kInteger) {
    if (const std::optional<int64_t> key = ToKey(text)) return *key;
    return Invalid("the key ", Quoted(text), " is not a 64-bit integer; use --strings for text",
                   " keys, or --pooling for bags");
  }
  // Any text has a hash, so a stray space would silently select another row.
  if (syntax == KeySyntax::kText && (text.empty() || Trim(text) != text)) {
    return Invalid("the key ", Quoted(text), " is empty or has white space around it; remove that,",
                   " or add --verbatim if the key is meant so");
  }
  return client::HashKey(text);
}

// Appends the entry's key to `keys`, or with pooling all the keys of its bag.
absl::Status ParseEntry(const std::string& entry, bool pooled, KeySyntax syntax,
                        std::vector<int64_t>& keys) {
  for (const std::string& text : pooled ? Split(entry, ",") : std::vector{entry}) {
    if (pooled && syntax == KeySyntax::kInteger && Trim(text).empty()) continue;
    ASSIGN_OR_RETURN(keys.emplace_back(), ParseKey(text, syntax));
  }
  return absl::OkStatus();
}

// Reads the lines of standard input. Blank lines are kept, so that each row of the result matches
// its line. Those at the end are dropped, unless a blank line is a valid entry.
absl::StatusOr<std::vector<std::string>> ReadLines(bool may_be_blank) {
  ASSIGN_OR_RETURN(const std::string input, ReadText("-"));
  std::vector<std::string> lines = absl::StrSplit(input, '\n');
  if (lines.back().empty()) lines.pop_back();
  while (!may_be_blank && !lines.empty() && Trim(lines.back()).empty()) lines.pop_back();
  return lines;
}

std::string FormatRows(const std::vector<std::string>& entries, const Tensor& output) {
  TextRows rows;
  for (size_t i = 0; i < entries.size(); ++i) {
    const Tensor row = Tensor::View(output.dtype(), {output.dim(1)}, RowsOf(output).Row<void>(i));
    rows.push_back({entries[i], FormatTensor(row)});
  }
  return FormatColumns("rl", std::move(rows));
}

absl::Status Lookup(const GlobalFlags& global, const LookupFlags& flags) {
  if (flags.verbatim && !flags.strings) return Invalid("--verbatim is only for --strings");
  client::Feature feature = flags.feature;
  const bool pooled = flags.bags || feature.pooling;
  std::vector<std::string> entries = flags.entries;
  const bool from_input = entries == std::vector<std::string>{"-"};
  // A word of the command line has a space only if the user quoted it, so that space is intended.
  const bool verbatim = flags.verbatim || !(from_input || pooled);
  const KeySyntax as_text = verbatim ? KeySyntax::kVerbatimText : KeySyntax::kText;
  const KeySyntax syntax = flags.strings ? as_text : KeySyntax::kInteger;
  if (from_input) {
    ASSIGN_OR_RETURN(entries, ReadLines(/*may_be_blank=*/pooled || verbatim));
  }
  std::vector<int64_t> keys;
  std::vector<int64_t> lengths;
  for (std::string& entry : entries) {
    if (!flags.strings) entry = std::string(Trim(entry));
    const int64_t before = std::ssize(keys);
    if (const absl::Status status = ParseEntry(entry, pooled, syntax, keys); !status.ok()) {
      return from_input ? Within(Cat("line ", lengths.size() + 1), status) : status;
    }
    lengths.push_back(std::ssize(keys) - before);
  }

  if (flags.padding_key) {
    if (feature.no_padding) return Invalid("--no-padding cannot go with --padding-key");
    const KeySyntax exact = flags.strings ? KeySyntax::kVerbatimText : KeySyntax::kInteger;
    ASSIGN_OR_RETURN(feature.padding_key,
                     Within("--padding-key", ParseKey(*flags.padding_key, exact)));
  }
  client::Batch batch = {.features = {&feature, 1}, .keys = Tensor::Of(std::move(keys))};
  if (pooled) batch.lengths = Tensor::Of(std::move(lengths));
  ASSIGN_OR_RETURN(const client::Client client, Connect(global));
  ASSIGN_OR_RETURN(const client::Outputs outputs, client.Lookup(batch, flags.options));
  const Tensor& rows = outputs.tensors[0];
  if (!global.json) return Print(FormatRows(entries, rows));
  return Print(global, "",
               Json::Object({{"keys", ValuesToJson(batch.keys)},
                             {"lengths", batch.lengths ? ValuesToJson(*batch.lengths) : Json()},
                             {"rows", ValuesToJson(rows)}}));
}

}  // namespace

Command LookupCommand() {
  const auto flags = std::make_shared<LookupFlags>();
  // The choices are in the order of their enums.
  return {"lookup",
          "Print a table's rows, or pooled bags of them",
          {{"TABLE", StoreText(flags->feature.table), "", "The table", Flag::Count::kRequired},
           {"KEY", AppendText(flags->entries), "",
            "Keys; with --bags, bags such as 1,2,3. A lone - reads one a line",
            Flag::Count::kOneOrMore},
           {"--bags", StoreSwitch(flags->bags), "", "Each KEY is a bag, pooled as the table says"},
           {"--pooling",
            StoreChoice<client::Pooling>(flags->feature.pooling, {"sum", "mean", "sqrtn", "max"}),
            "MODE", "As --bags, but pooled by sum, mean, sqrtn or max"},
           {"--padding-key", StoreText(flags->padding_key), "KEY",
            "A key that counts as absent. Default: the table's"},
           {"--no-padding", StoreSwitch(flags->feature.no_padding), "",
            "The table's padding key counts as any other"},
           {"--strings", StoreSwitch(flags->strings), "",
            "The keys are text, hashed as in the clients"},
           {"--verbatim", StoreSwitch(flags->verbatim), "",
            "With --strings, white space around a key is part of it"},
           {"--missing",
            StoreChoice<client::Missing>(flags->options.missing, {"initial", "zeros", "error"}),
            "MODE", "For a key without a row: initial, zeros or error. Default: the table's"}},
          "  sparseops lookup ads 7 9\n  sparseops lookup ads --pooling mean 7,9 3,4,5",
          RunWith(Lookup, flags)};
}

}  // namespace sparseops::cli
