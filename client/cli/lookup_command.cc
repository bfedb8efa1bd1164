#include "client/cli/connect.h"
#include "client/cli/files.h"
#include "client/cli/tensor_text.h"
#include "client/cli/terminal.h"
#include "client/cli/text.h"

namespace sparseops::cli {
namespace {

using Count = Parameter::Count;

// In the order of their enums.
constexpr std::string_view kPoolings[] = {"sum", "mean", "sqrtn", "max"};
constexpr std::string_view kMissing[] = {"initial", "zeros", "error"};

absl::StatusOr<int64_t> ParseKey(const std::string& text, bool hashed) {
  if (hashed) return client::HashKey(text);
  if (const auto key = ToNumber<int64_t>(text)) return *key;
  if (const auto key = ToNumber<uint64_t>(text)) return static_cast<int64_t>(*key);
  return Invalid("the key ", Quoted(text), " is not a 64-bit integer; use --strings for text keys,",
                 " or --pooling for bags");
}

// Each gives a row of the result: a key, or with pooling a bag.
absl::StatusOr<std::vector<std::string>> ReadEntries(const Arguments& arguments) {
  std::vector<std::string> entries = arguments.All("KEY");
  if (entries != std::vector<std::string>{"-"}) return entries;
  ASSIGN_OR_RETURN(const std::string input, ReadFile("-"));
  entries.clear();
  // An empty line counts too, so that rows and lines stay in step.
  for (std::string_view rest = input; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    entries.emplace_back(line.substr(0, line.size() - line.ends_with('\r')));
  }
  return entries;
}

std::string FormatRows(const std::vector<std::string>& entries, const Tensor& output) {
  Rows rows;
  for (size_t i = 0; i < entries.size(); ++i) {
    const Tensor row = Tensor::View(output.dtype(), {output.dim(1)}, RowsOf(output).Row<void>(i));
    rows.push_back({entries[i], FormatTensor(row)});
  }
  return FormatColumns("rl", std::move(rows));
}

absl::Status Lookup(const Arguments& arguments) {
  const bool pooled = arguments.Has("--pooling");
  ASSIGN_OR_RETURN(const size_t pooling,
                   ParseChoice("--pooling", arguments.Text("--pooling", "sum"), kPoolings));
  ASSIGN_OR_RETURN(const size_t missing,
                   ParseChoice("--missing", arguments.Text("--missing", "initial"), kMissing));
  ASSIGN_OR_RETURN(const std::vector<std::string> entries, ReadEntries(arguments));
  std::vector<int64_t> keys;
  std::vector<int64_t> lengths;
  for (const std::string& entry : entries) {
    const std::vector<std::string> bag = pooled ? Split(entry, ",") : std::vector{entry};
    lengths.push_back(std::ssize(bag));
    for (const std::string& key : bag) {
      ASSIGN_OR_RETURN(keys.emplace_back(), ParseKey(key, arguments.Has("--strings")));
    }
  }

  const client::Feature feature = {arguments.Text("TABLE"), static_cast<client::Pooling>(pooling)};
  client::Batch batch = {.features = {&feature, 1}, .keys = Tensor::Of(std::move(keys))};
  if (pooled) batch.lengths = Tensor::Of(std::move(lengths));
  ASSIGN_OR_RETURN(const client::Client client, Connect(arguments));
  ASSIGN_OR_RETURN(const client::Outputs outputs,
                   client.Lookup(batch, {.missing = static_cast<client::Missing>(missing)}));
  const Tensor& rows = outputs.tensors[0];
  if (!arguments.Has("--json")) return Print(FormatRows(entries, rows));
  return PrintJson(Json::Object({{"keys", ValuesToJson(batch.keys)},
                                 {"lengths", batch.lengths ? ValuesToJson(*batch.lengths) : Json()},
                                 {"rows", ValuesToJson(rows)}}));
}

}  // namespace

Command LookupCommand() {
  return {
      "lookup",
      "Print a table's rows, or pooled bags of them",
      {{"TABLE", "", "The table", Count::kRequired},
       {"KEY", "", "Keys; with --pooling, bags such as 1,2,3. A lone - reads one a line",
        Count::kSome},
       {"--pooling", "MODE", "sum, mean, sqrtn or max"},
       {"--strings", "", "The keys are text, hashed as in the clients"},
       {"--missing", "MODE", "For a key without a row: initial, zeros or error. Default: initial"}},
      "  sparseops lookup ads 7 9\n  sparseops lookup ads --pooling mean 7,9 3,4,5",
      Lookup};
}

}  // namespace sparseops::cli
