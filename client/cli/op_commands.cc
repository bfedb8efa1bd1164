// The commands `ops` and `call`. Everything that they know about an op comes from the server.
#include "client/cli/command.h"
#include "client/cli/table_flags.h"
#include "client/cli/tensor_text.h"
#include "client/cli/terminal.h"
#include "client/cli/text.h"

namespace sparseops::cli {
namespace {

using client::Client;
using client::OpInfo;

struct CallFlags {
  std::string op;
  std::vector<std::string> arguments;
  std::string device;
};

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
  return Collect(input.dtypes, [](DType dtype) { return ToString(dtype); });
}

std::string Describe(const OpInfo& op) {
  TextRows rows = {{"ARGUMENT", "DEFAULT", "TAKES"}};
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
                         {"dtypes", Json::Array(DTypeNames(input))},
                         {"optional", input.optional}});
  };
  const auto setting_to_json = [](const OpInfo::Setting& setting) {
    return Json::Object({{"name", setting.name},
                         {"type", setting.type},
                         {"default", setting.default_value},
                         {"choices", Json::Array(setting.choices)},
                         {"optional", setting.optional}});
  };
  return Json::Object({{"name", op.name},
                       {"summary", op.summary},
                       {"inputs", Json::Array(op.inputs, input_to_json)},
                       {"attributes", Json::Array(op.attributes, setting_to_json)},
                       {"outputs", Json::Array(op.outputs)},
                       {"notes", op.notes}});
}

absl::Status Ops(const GlobalFlags& global, const std::optional<std::string>& name) {
  ASSIGN_OR_RETURN(const Client client, Connect(global));
  if (name) {
    ASSIGN_OR_RETURN(const OpInfo op, FindOp(client, *name));
    return Print(global, Describe(op), OpToJson(op));
  }
  ASSIGN_OR_RETURN(const std::vector<OpInfo> ops, client.ListOps());
  TextRows rows = {{"OP", "SUMMARY"}};
  for (const OpInfo& op : ops) rows.push_back({op.name, op.summary});
  return Print(global, FormatColumns("ll", std::move(rows)), Json::Array(ops, OpToJson));
}

// Parses each NAME=VALUE as one of the op's inputs or attributes, and calls the op.
absl::StatusOr<client::Outputs> CallOp(const Client& client, const OpInfo& op,
                                       const CallFlags& flags) {
  ASSIGN_OR_RETURN(const Assignments arguments, Within(op.name, ParseAssignments(flags.arguments)));
  std::vector<NamedTensor> inputs;
  Attributes attributes;
  for (const auto& [name, value] : arguments) {
    const auto input = std::ranges::find(op.inputs, name, &OpInfo::Input::name);
    const auto setting = std::ranges::find(op.attributes, name, &OpInfo::Setting::name);
    if (input != op.inputs.end()) {
      ASSIGN_OR_RETURN(Tensor tensor,
                       Within(Cat(op.name, ": ", name), ParseTensor(value, input->dtypes)));
      inputs.push_back({name, std::move(tensor)});
    } else if (setting != op.attributes.end()) {
      attributes[name] = setting->type == "str" ? value : ParseAttribute(value);
    } else {
      return Invalid(op.name, ": it has no argument ", Quoted(name));
    }
  }
  return client.CallOp(op.name, inputs, attributes, flags.device);
}

absl::Status Call(const GlobalFlags& global, const CallFlags& flags) {
  ASSIGN_OR_RETURN(const Client client, Connect(global));
  ASSIGN_OR_RETURN(const OpInfo op, FindOp(client, flags.op));
  const absl::StatusOr<client::Outputs> outputs = CallOp(client, op, flags);
  if (absl::IsInvalidArgument(outputs.status())) {
    return Invalid(outputs.status().message(), "; see `sparseops ops ", op.name, "`");
  }
  RETURN_IF_ERROR(outputs.status());

  std::string text;
  Json::Members members;
  for (size_t i = 0; i < std::min(outputs->tensors.size(), op.outputs.size()); ++i) {
    const Tensor& tensor = outputs->tensors[i];
    if (global.json) {
      members.emplace_back(op.outputs[i], Json::Object({{"dtype", ToString(tensor.dtype())},
                                                        {"shape", Json::Array(tensor.shape())},
                                                        {"values", ValuesToJson(tensor)}}));
    } else {
      text += Cat(Printable(op.outputs[i]), ": ", tensor.dtype(), " ", tensor.shape(), "\n",
                  FormatTensor(tensor), "\n");
    }
  }
  return Print(global, text,
               Json::Object({{"device", outputs->device}, {"outputs", Json::Object(members)}}));
}

}  // namespace

Command OpsCommand() {
  const auto name = std::make_shared<std::optional<std::string>>();
  return {"ops",
          "List the server's ops, or show one's arguments",
          {{"OP", StoreText(*name), "", "The op to show"}},
          "  sparseops ops\n  sparseops ops embedding_bag",
          RunWith(Ops, name)};
}

Command CallCommand() {
  const auto flags = std::make_shared<CallFlags>();
  return {"call",
          "Run a stateless op",
          {{"OP", StoreText(flags->op), "", "The op; `sparseops ops OP` shows its arguments",
            Flag::Count::kRequired},
           {"ARGUMENT", AppendText(flags->arguments), "",
            "NAME=VALUE. A tensor is [DTYPE:]LIST, [DTYPE:]@FILE or @FILE.npy", Flag::Count::kAny},
           DeviceFlag(flags->device)},
          "  sparseops call unique x='[7, 9, 7]'\n"
          "  sparseops call top_k x=@scores.npy k=3\n"
          "  sparseops call add a='float64:[[1, 2]]' b=float64:0.5 alpha=2",
          RunWith(Call, flags)};
}

}  // namespace sparseops::cli
