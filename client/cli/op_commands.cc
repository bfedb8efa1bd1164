// ops and call. All that they know of an op comes from the server.
#include <set>

#include "client/cli/global_flags.h"
#include "client/cli/table_flags.h"
#include "client/cli/tensor_text.h"
#include "client/cli/terminal.h"
#include "client/cli/text.h"

namespace sparseops::cli {
namespace {

using client::Client;
using client::OpInfo;
using Count = Parameter::Count;

absl::StatusOr<OpInfo> FindOp(const Client& client, const std::string& name) {
  ASSIGN_OR_RETURN(const std::vector<OpInfo> ops, client.ListOps());
  std::vector<std::string> similar;
  for (const OpInfo& op : ops) {
    if (op.name == name) return op;
    if (op.name.find(name) != std::string::npos) similar.push_back(op.name);
  }
  return absl::NotFoundError(Cat("there is no op ", Quoted(name), "; ",
                                 similar.empty() ? "see `sparseops ops`" : "try ", Join(similar)));
}

std::vector<std::string> DTypeNames(const OpInfo::Input& input) {
  std::vector<std::string> names;
  names.reserve(input.dtypes.size());
  for (const DType dtype : input.dtypes) names.push_back(ToString(dtype));
  return names;
}

std::string Describe(const OpInfo& op) {
  Rows rows = {{"ARGUMENT", "DEFAULT", "TAKES"}};
  for (const OpInfo::Input& input : op.inputs) {
    rows.push_back({input.name, input.optional ? "optional" : "required",
                    Cat("tensor of ", Join(DTypeNames(input)))});
  }
  for (const OpInfo::Setting& setting : op.attributes) {
    const std::string need = setting.optional ? "optional" : "required";
    rows.push_back({setting.name,
                    setting.default_value ? FormatAttribute(*setting.default_value) : need,
                    setting.choices.empty() ? setting.type : Join(setting.choices)});
  }
  return Cat(Printable(Cat(op.name, ": ", op.summary)), "\n\n",
             FormatColumns("lll", std::move(rows)), "\nReturns ", Printable(Join(op.outputs)),
             ".\n", op.notes.empty() ? "" : Cat("\n", Printable(op.notes), "\n"));
}

Json OpToJson(const OpInfo& op) {
  const auto input_to_json = [](const OpInfo::Input& input) {
    return Json::Object({{"name", input.name},
                         {"dtypes", Json::Array(DTypeNames(input), std::identity())},
                         {"optional", input.optional}});
  };
  const auto setting_to_json = [](const OpInfo::Setting& setting) {
    return Json::Object(
        {{"name", setting.name},
         {"type", setting.type},
         {"default", setting.default_value ? Json::Of(*setting.default_value) : Json()},
         {"choices", Json::Array(setting.choices, std::identity())},
         {"optional", setting.optional}});
  };
  return Json::Object({{"name", op.name},
                       {"summary", op.summary},
                       {"inputs", Json::Array(op.inputs, input_to_json)},
                       {"attributes", Json::Array(op.attributes, setting_to_json)},
                       {"outputs", Json::Array(op.outputs, std::identity())},
                       {"notes", op.notes}});
}

absl::Status Ops(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Client client, Connect(arguments));
  if (arguments.Has("OP")) {
    ASSIGN_OR_RETURN(const OpInfo op, FindOp(client, arguments.Text("OP")));
    return Print(arguments, Describe(op), OpToJson(op));
  }
  ASSIGN_OR_RETURN(const std::vector<OpInfo> ops, client.ListOps());
  Rows rows = {{"OP", "SUMMARY"}};
  for (const OpInfo& op : ops) rows.push_back({op.name, op.summary});
  return Print(arguments, FormatColumns("ll", std::move(rows)), Json::Array(ops, OpToJson));
}

struct OpArguments {
  std::vector<NamedTensor> inputs;
  Attributes attributes;
};

absl::StatusOr<OpArguments> Bind(const OpInfo& op, const std::vector<std::string>& words) {
  OpArguments bound;
  std::set<std::string> seen;
  for (const std::string& word : words) {
    const auto [name, value] = Cut(word, '=');
    if (!value) return Invalid(Quoted(word), " is not NAME=VALUE");
    if (!seen.insert(name).second) return Invalid(Quoted(name), " is given twice");
    const auto input = std::ranges::find(op.inputs, name, &OpInfo::Input::name);
    const auto setting = std::ranges::find(op.attributes, name, &OpInfo::Setting::name);
    if (input != op.inputs.end()) {
      ASSIGN_OR_RETURN(Tensor tensor, Within(name, ParseTensor(*value, input->dtypes)));
      bound.inputs.push_back({name, std::move(tensor)});
    } else if (setting != op.attributes.end()) {
      bound.attributes[name] = setting->type == "str" ? *value : ParseAttribute(*value);
    } else {
      return Invalid("it has no argument ", Quoted(name));
    }
  }
  return bound;
}

absl::StatusOr<client::Outputs> CallOp(const Client& client, const OpInfo& op,
                                       const Arguments& arguments) {
  ASSIGN_OR_RETURN(const OpArguments bound, Within(op.name, Bind(op, arguments.All("ARGUMENT"))));
  return client.CallOp(op.name, bound.inputs, bound.attributes, arguments.Text("--device"));
}

absl::Status Call(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Client client, Connect(arguments));
  ASSIGN_OR_RETURN(const OpInfo op, FindOp(client, arguments.Text("OP")));
  const absl::StatusOr<client::Outputs> outputs = CallOp(client, op, arguments);
  if (absl::IsInvalidArgument(outputs.status())) {
    return Invalid(outputs.status().message(), "; see `sparseops ops ", op.name, "`");
  }
  RETURN_IF_ERROR(outputs.status());

  std::string text;
  Json::Members members;
  for (size_t i = 0; i < std::min(outputs->tensors.size(), op.outputs.size()); ++i) {
    const Tensor& tensor = outputs->tensors[i];
    if (arguments.Has("--json")) {
      members.emplace_back(op.outputs[i],
                           Json::Object({{"dtype", ToString(tensor.dtype())},
                                         {"shape", Json::Array(tensor.shape(), std::identity())},
                                         {"values", ValuesToJson(tensor)}}));
    } else {
      text += Cat(Printable(op.outputs[i]), ": ", tensor.dtype(), " ", tensor.shape(), "\n",
                  FormatTensor(tensor), "\n");
    }
  }
  return Print(arguments, text,
               Json::Object({{"device", outputs->device}, {"outputs", Json::Object(members)}}));
}

}  // namespace

Command OpsCommand() {
  return {"ops",
          "List the server's ops, or show one's arguments",
          {{"OP", "", "The op to show"}},
          "  sparseops ops\n  sparseops ops embedding_bag",
          Ops};
}

Command CallCommand() {
  return {"call",
          "Run a stateless op",
          {{"OP", "", "The op; `sparseops ops OP` shows its arguments", Count::kRequired},
           {"ARGUMENT", "", "NAME=VALUE. A tensor is [DTYPE:]LIST, [DTYPE:]@FILE or @FILE.npy",
            Count::kAny},
           DeviceFlag()},
          "  sparseops call unique x='[7, 9, 7]'\n"
          "  sparseops call top_k x=@scores.npy k=3\n"
          "  sparseops call add a='float64:[[1, 2]]' b=float64:0.5 alpha=2",
          Call};
}

}  // namespace sparseops::cli
