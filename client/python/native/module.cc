// The module sparseops._native, which exposes the C++ client's calls. sparseops/_calls.py wraps
// them in their public signatures.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include "absl/base/call_once.h"
#include "client/python/native/arguments.h"
#include "client/python/native/pending.h"
#include "client/python/native/programs.h"
#include "client/python/native/results.h"
#include "client/python/native/transfers.h"
#include "client/python/native/wait.h"
#include "kernels/core/shard.h"
#include "sparseops/client.h"

namespace sparseops::python {
namespace {

using client::Client;
using nb::handle;

client::Timeout ReadTimeout(const Arguments& args, const char* name, handle timeout) {
  if (timeout.is_none()) return std::nullopt;
  const double seconds = args.Real(name, timeout);
  if (!(seconds >= 0)) args.Refuse(name, " = ", seconds, ", but must be 0 or more, or None");
  return std::chrono::duration<double>(seconds);
}

client::TlsOptions ReadTls(const Arguments& args, handle tls) {
  const auto path = [&](const char* name) {
    const nb::object value = tls.attr(name);
    return value.is_none() ? "" : args.Path(name, value);
  };
  return {path("ca"), path("cert"), path("key"),
          args.TextOrEmpty("server_name", tls.attr("server_name"))};
}

Client Connect(const nb::list& addresses, const nb::dict& given) {
  const Arguments args("connect");
  std::vector<std::string> targets;
  for (handle address : addresses) targets.push_back(args.Text("address", address));
  client::ClientOptions options{
      .timeout = ReadTimeout(args, "timeout", given["timeout"]),
      .interrupted = SignalHandlerRaised,
      .retry = nb::cast<bool>(given["retry"]),
      .connect_timeout = ReadTimeout(args, "connect_timeout", given["connect_timeout"]),
      .token = args.TextOrEmpty("token", given["token"]),
      .insecure = nb::cast<bool>(given["insecure"]),
      .shared_memory = nb::cast<bool>(given["shared_memory"])};
  if (!given["tls"].is_none()) options.tls = ReadTls(args, given["tls"]);
  static absl::once_flag tuned;
  absl::call_once(tuned, client::TuneProcess);
  return Wait([&] { return Within("connect", Client::Connect(targets, options)); });
}

Client WithTimeout(const Client& client, handle timeout) {
  return client.WithTimeout(ReadTimeout(Arguments("with_timeout"), "timeout", timeout));
}

nb::object ShardsOf(handle keys, handle shards) {
  Arguments args("shard_of");
  const int64_t count = args.Integer("shards", shards);
  if (count < 1 || count > INT32_MAX) {
    args.Refuse("shards = ", count, " is not in [1, ", INT32_MAX, "]");
  }
  const Tensor given = args.Keys(keys);
  const Tensor wide = Wait([&] { return AsInt64("keys", given); });
  std::vector<int64_t> owners(wide.size());
  std::ranges::transform(wide.span<int64_t>(), owners.begin(),
                         [count](int64_t key) { return ShardOf(key, count); });
  return ToPython(Tensor::Of(std::move(owners), wide.shape()));
}

// Each call below returns a pair: its value, and its ReplyInfo or None.

nb::object ChangedTable(const client::TableInfo& info) {
  return nb::make_tuple(ToPython(info), ReplyInfo(client::Change{.device = info.device}));
}

nb::object Changed(const client::Change& change) {
  return nb::make_tuple(nb::none(), ReplyInfo(change));
}

nb::object OneArray(const client::Outputs& reply) {
  return nb::make_tuple(ToPython(reply.tensors[0]), ReplyInfo(reply));
}

template <typename AnyClient>
nb::object CreateTable(const AnyClient& client, handle name, const nb::dict& settings,
                       handle device, bool exist_ok, handle request_id) {
  const Arguments args("create_table");
  const std::string table = args.Text("name", name);
  const client::TableSpec spec = args.Spec(settings);
  const client::CreateOptions options{args.TextOrEmpty("device", device), exist_ok,
                                      args.TextOrEmpty("request_id", request_id)};
  return Deliver(
      client, [&] { return client.CreateTable(table, spec, options); }, ChangedTable);
}

// `changes` has only the settings that are to change.
template <typename AnyClient>
nb::object AlterTable(const AnyClient& client, handle name, const nb::dict& changes,
                      handle request_id) {
  const Arguments args("alter_table");
  const std::string table = args.Text("name", name);
  client::TableChanges wanted;
  for (const auto& [key, value] : changes) {
    const std::string field = args.Text("a setting's name", key);
    if (field == "optimizer") {
      wanted.optimizer = args.Optimizer(value);
    } else if (field == "admit_after") {
      wanted.admit_after = value.is_none() ? 1 : args.Integer("admit_after", value);
    } else if (field == "pooling") {
      wanted.pooling = args.TextOrEmpty("pooling", value);
    } else if (field == "missing") {
      wanted.missing = args.TextOrEmpty("missing", value);
    } else if (field == "padding_key") {
      wanted.padding_key = client::NoLimit();
      if (!value.is_none()) wanted.padding_key = args.Key("padding_key", value);
    } else if (field == "max_rows") {
      wanted.max_rows = client::NoLimit();
      if (!value.is_none()) wanted.max_rows = args.Integer("max_rows", value);
    } else {
      wanted.ttl = client::NoLimit();
      if (!value.is_none()) wanted.ttl = args.Real("ttl", value);
    }
  }
  const client::ChangeOptions options{args.TextOrEmpty("request_id", request_id)};
  return Deliver(
      client, [&] { return client.AlterTable(table, wanted, options); }, ChangedTable);
}

template <typename AnyClient>
nb::object RenameTable(const AnyClient& client, handle name, handle new_name, bool replace,
                       handle request_id) {
  const Arguments args("rename_table");
  const std::string from = args.Text("name", name);
  const std::string to = args.Text("new_name", new_name);
  const client::RenameOptions options{replace, args.TextOrEmpty("request_id", request_id)};
  return Deliver(
      client, [&] { return client.RenameTable(from, to, options); }, Changed);
}

template <typename AnyClient>
nb::object DropTable(const AnyClient& client, handle name, handle request_id) {
  const Arguments args("drop_table");
  const std::string table = args.Text("name", name);
  const client::ChangeOptions options{args.TextOrEmpty("request_id", request_id)};
  return Deliver(
      client, [&] { return client.DropTable(table, options); }, Changed);
}

template <typename AnyClient>
nb::object GetTable(const AnyClient& client, handle name) {
  const std::string table = Arguments("table_info").Text("name", name);
  const auto convert = [](const client::TableInfo& info) {
    return nb::make_tuple(ToPython(info), nb::none());
  };
  return Deliver(
      client, [&] { return client.GetTable(table); }, convert);
}

template <typename AnyClient>
nb::object TableNames(const AnyClient& client) {
  const auto convert = [](const std::vector<client::TableInfo>& tables) {
    nb::list names;
    for (const client::TableInfo& table : tables) names.append(table.name);
    return nb::make_tuple(names, nb::none());
  };
  return Deliver(
      client, [&] { return client.ListTables(); }, convert);
}

template <typename AnyClient>
nb::object Lookup(const AnyClient& client, handle tables, handle keys, handle lengths,
                  handle offsets, handle pooling, handle weights, handle padding_key,
                  handle missing, handle dtype, handle out) {
  Arguments args("lookup");
  const std::vector<client::Feature> features = args.Features(tables, pooling, padding_key);
  const client::Batch batch = args.Batch(features, keys, lengths, offsets, weights);
  client::LookupOptions options{args.MissingOrDefault(missing), args.LookupDType(dtype)};
  if (!out.is_none()) options.out = args.Out(out, options.dtype);
  const auto convert = [out = nb::borrow(out), several = HasOutputPerFeature(features)](
                           const client::Outputs& reply) -> nb::object {
    if (!out.is_none()) return nb::make_tuple(out, ReplyInfo(reply));
    return several ? ArraysAndInfo(reply) : OneArray(reply);
  };
  return Deliver(
      client, [&] { return client.Lookup(batch, options); }, convert);
}

template <typename AnyClient>
nb::object Update(const AnyClient& client, handle tables, handle keys, handle grad, handle lengths,
                  handle offsets, handle pooling, handle weights, handle padding_key, handle lr,
                  handle duplicates, handle request_id) {
  Arguments args("update");
  const std::vector<client::Feature> features = args.Features(tables, pooling, padding_key);
  const client::Batch batch = args.Batch(features, keys, lengths, offsets, weights);
  Tensors grads;
  for (handle entry : args.Grads(grad, features)) grads.push_back(args.Floats("grad", entry));
  client::UpdateOptions options{.in_order = args.InOrder(duplicates),
                                .request_id = args.TextOrEmpty("request_id", request_id)};
  if (!lr.is_none()) options.lr = args.Real("lr", lr);
  return Deliver(
      client, [&] { return client.Update(batch, grads, options); }, Changed);
}

template <typename AnyClient>
nb::object Read(const AnyClient& client, handle name, handle keys, handle slot, handle missing) {
  Arguments args("read");
  const std::string table = args.Text("table", name);
  const Tensor ids = args.Keys(keys);
  const client::ReadOptions options{args.TextOrEmpty("slot", slot), args.Missing(missing)};
  return Deliver(
      client, [&] { return client.Read(table, ids, options); }, OneArray);
}

template <typename AnyClient>
nb::object Write(const AnyClient& client, handle name, handle keys, handle rows, handle slot,
                 handle request_id) {
  Arguments args("write");
  const std::string table = args.Text("table", name);
  const Tensor ids = args.Keys(keys);
  const Tensor values = args.Floats("rows", rows);
  const client::WriteOptions options{args.TextOrEmpty("slot", slot),
                                     args.TextOrEmpty("request_id", request_id)};
  return Deliver(
      client, [&] { return client.Write(table, ids, values, options); }, Changed);
}

template <typename AnyClient>
nb::object Delete(const AnyClient& client, handle name, handle keys, handle request_id) {
  Arguments args("delete");
  const std::string table = args.Text("table", name);
  const Tensor ids = args.Keys(keys);
  const client::ChangeOptions options{args.TextOrEmpty("request_id", request_id)};
  return Deliver(
      client, [&] { return client.Delete(table, ids, options); }, Changed);
}

template <typename AnyClient>
nb::object CallOp(const AnyClient& client, const std::string& op, const nb::dict& inputs,
                  const nb::dict& settings, handle device) {
  const std::string asked = Arguments(op).TextOrEmpty("device", device);
  Arguments args(op, asked.empty() ? "auto" : asked);
  const std::vector<NamedTensor> named = args.Inputs(inputs);
  const Attributes attributes = args.Settings(settings);
  return Deliver(
      client, [&] { return client.CallOp(op, named, attributes, asked); }, ArraysAndInfo);
}

nb::list ListOps(const Client& client) {
  nb::list ops;
  for (const auto& op : Wait([&] { return client.ListOps(); })) ops.append(ToPython(op));
  return ops;
}

template <typename AnyClient>
void DefCalls(nb::class_<AnyClient>& type) {
  Def(type, "create_table", CreateTable<AnyClient>);
  Def(type, "alter_table", AlterTable<AnyClient>);
  Def(type, "rename_table", RenameTable<AnyClient>);
  Def(type, "drop_table", DropTable<AnyClient>);
  Def(type, "table_info", GetTable<AnyClient>);
  Def(type, "tables", TableNames<AnyClient>);
  Def(type, "lookup", Lookup<AnyClient>);
  Def(type, "update", Update<AnyClient>);
  Def(type, "read", Read<AnyClient>);
  Def(type, "write", Write<AnyClient>);
  Def(type, "delete", Delete<AnyClient>);
  Def(type, "call_op", CallOp<AnyClient>);
}

}  // namespace

NB_MODULE(_native, module) {
  nb::set_leak_warnings(false);  // a daemon thread may hold a client at exit
  Arguments::ImportConverters();
  nb::class_<Client> type(module, "Client");
  nb::class_<client::AsyncClient> async_type(module, "AsyncClient");
  module.def("connect", Connect);
  module.def("hash_strings", HashStrings);
  module.def("shards_of", ShardsOf, nb::arg().none(), nb::arg().none());
  module.def("new_request_id", client::NewRequestId);
  type.def("in_background", &Client::Async);
  Def(type, "with_timeout", WithTimeout);
  Def(type, "list_ops", ListOps);
  DefCalls(type);
  DefCalls(async_type);
  DefPending(module);
  DefPrograms(module, type, async_type);
  DefTransfers(module, type);
}

}  // namespace sparseops::python
